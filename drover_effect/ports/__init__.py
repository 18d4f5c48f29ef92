"""What the engine needs from the outside. Adapters implement these."""
