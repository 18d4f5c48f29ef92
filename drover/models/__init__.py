"""Models by name. An adapter is imported when a run first needs it."""

from drover_effect import ConfigError, Model

__all__ = ["resolve_model"]


def resolve_model(name: str) -> Model:
    """The model for `provider:model`, with its key and base URL from the environment."""
    provider, _, model = name.partition(":")
    if provider == "local":
        from drover.models.local import LocalModel

        return LocalModel(model)
    if provider == "openai-chat" and model:
        from drover.models.chat import OpenAIChatModel

        return OpenAIChatModel(model)
    raise ConfigError(
        f"Unknown model {name!r:.100}. Write provider:model, such as 'openai-chat:gpt-5'. "
        "The providers are: openai-chat, local."
    )
