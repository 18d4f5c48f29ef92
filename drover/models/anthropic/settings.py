"""Settings as a request's fields, or the reason why a model cannot have them."""

from drover.models.anthropic.traits import Traits
from drover.models.http.encoder import Json
from drover_effect import ConfigError, ModelRequest, ModelSettings

_LEAST_BUDGET = 1024
_BUDGETS = {
    "minimal": _LEAST_BUDGET,
    "low": 2048,
    "medium": 8192,
    "high": 16_000,
    "xhigh": 24_000,
    "max": 32_000,
}
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}


def setting_fields(request: ModelRequest, traits: Traits) -> Json:
    settings = request.settings
    max_tokens = settings.max_output_tokens or traits.max_tokens
    fields = {
        "max_tokens": max_tokens,
        "temperature": settings.temperature,
        "stop_sequences": settings.stop or None,
        "tool_choice": _tool_choice(settings.tool_choice) if request.tools else None,
        **_thinking(settings, traits, max_tokens),
    }
    if "type" in ((settings.extra_body or {}).get("thinking") or ()):
        fields["thinking"] = None  # Each type has its own fields, so two cannot be merged.
    if traits.is_claude:
        _require_accepted(fields, traits)
    return fields


def _tool_choice(choice: str | None) -> Json | None:
    if choice is None:
        return None
    return {"type": _CHOICES[choice]} if choice in _CHOICES else {"type": "tool", "name": choice}


def _thinking(settings: ModelSettings, traits: Traits, max_tokens: int) -> Json:
    effort = settings.reasoning_effort
    if effort == "none" and traits.thinking_off:
        return {"thinking": {"type": traits.thinking_off}} if traits.thinking else {}
    if effort is None:
        return {"thinking": _adaptive(traits)} if traits.thinks_unasked else {}
    if traits.thinking is None:
        raise ConfigError("Claude before 3.7 does not think. Remove reasoning_effort.")
    if traits.thinking == "budget":
        if max_tokens <= _LEAST_BUDGET:
            raise ConfigError(f"To think, Claude needs max_output_tokens above {_LEAST_BUDGET}.")
        budget = max(_LEAST_BUDGET, min(_BUDGETS[effort], max_tokens // 2))  # Leave room to answer.
        return {"thinking": {"type": "enabled", "budget_tokens": budget}}
    nearest = {"none": "low", "minimal": "low", "xhigh": "xhigh" if traits.has_xhigh else "max"}
    return {"thinking": _adaptive(traits), "output_config": {"effort": nearest.get(effort, effort)}}


def _adaptive(traits: Traits) -> Json:
    thinking: Json = {"type": "adaptive", "display": "summarized"}  # Or its text is left out.
    if traits.binds_thinking:
        thinking["block_binding"] = {"prefix_mismatch_behavior": "drop_block"}
    return thinking


def _require_accepted(fields: Json, traits: Traits) -> None:
    thinking = (fields.get("thinking") or {}).get("type")
    if (temperature := fields["temperature"]) not in (None, 1):
        if not traits.has_temperature:
            raise ConfigError("Claude has no temperature from 4.7 on. Remove the setting.")
        if thinking in ("enabled", "adaptive"):
            raise ConfigError("Claude cannot have both temperature and reasoning_effort.")
        if temperature > 1:
            raise ConfigError("Claude's temperature is from 0 to 1.")
    if (fields["tool_choice"] or {}).get("type") in ("any", "tool"):
        if not traits.has_forced_calls:
            raise ConfigError("This Claude cannot be made to call: tool_choice is auto or none.")
        if thinking == "enabled":
            raise ConfigError(
                "Claude before 4.6 cannot have both reasoning_effort and a tool_choice that "
                "forces a call."
            )
    if any(sequence.isspace() for sequence in fields["stop_sequences"] or ()):
        raise ConfigError("Claude cannot stop at a sequence that is only whitespace.")
