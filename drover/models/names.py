"""Models by name."""

import importlib

from drover.models.presets import PRESETS
from drover_effect import ConfigError, Model

_PROTOCOLS = {
    "openai": ("responses", "OpenAIResponsesModel"),
    "openai-responses": ("responses", "OpenAIResponsesModel"),
    "openai-chat": ("chat", "OpenAIChatModel"),
    "anthropic": ("anthropic", "AnthropicModel"),
    "google": ("gemini", "GeminiModel"),
    "local": ("local", "LocalModel"),
}
HOSTED = [name for name in (*_PROTOCOLS, *PRESETS) if name != "local"]


def resolve_model(name: str) -> Model:
    """The model for `provider:model`, with its key and base URL from the environment."""
    provider, _, model = name.partition(":")
    if not (provider in _PROTOCOLS or provider in PRESETS) or not (model or provider == "local"):
        raise ConfigError(
            f"Unknown model {name!r:.100}. Write provider:model, such as 'openai:gpt-5', or name "
            f"it in model_aliases. The providers are: {', '.join([*_PROTOCOLS, *PRESETS])}."
        )
    package, adapter = _PROTOCOLS.get(provider, _PROTOCOLS["openai-chat"])
    make = getattr(importlib.import_module(f"drover.models.{package}"), adapter)
    made: Model = make(model, preset=provider) if provider in PRESETS else make(model)
    return made
