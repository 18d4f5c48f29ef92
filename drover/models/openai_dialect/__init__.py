"""What OpenAI's two protocols share: its models, and the schemas that they take."""
