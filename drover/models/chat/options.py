"""The settings, tools and output schema of a request, as one service takes them."""

from drover.models.efforts import nearest_effort
from drover.models.http.encoder import Json
from drover.models.openai_dialect.families import efforts_of, refuse_reasoning
from drover.models.openai_dialect.strict_schemas import strict_schema
from drover.models.openai_dialect.tool_schemas import tool_schema
from drover.models.presets import Preset
from drover_effect import ConfigError, Effort, ModelRequest, ToolDefinition


def options(model: str, request: ModelRequest, preset: Preset) -> Json:
    """A field whose value is `None` is not sent."""
    settings = request.settings
    effort = settings.reasoning_effort or (preset.effort_with_tools if request.tools else None)
    return {
        "stream_options": {"include_usage": True} if preset.usage_on_request else None,
        "temperature": settings.temperature,
        preset.limit_field: settings.max_output_tokens,
        "stop": settings.stop or None,
        "response_format": _response_format(request, preset),
        **_reasoning(model, effort, preset),
        **_tools(request, preset),
        **({} if settings.prompt_cache is False else preset.cache_fields),
        **preset.fields,
    }


def _reasoning(model: str, effort: Effort | None, preset: Preset) -> Json:
    if effort is None:
        return {}
    if not (levels := efforts_of(model) if preset.efforts is None else preset.efforts.split()):
        return refuse_reasoning(effort)
    if preset.efforts is None and effort == "max":  # OpenAI has that only on Responses.
        effort = "xhigh"
    nearest = nearest_effort(effort, levels)
    if nearest == "none" and effort != "none":  # It thinks unasked, and has only a switch.
        return {}
    if nearest == "none" and preset.thinking_off:
        return dict(preset.thinking_off)
    return {"reasoning_effort": nearest}


def _response_format(request: ModelRequest, preset: Preset) -> Json | None:
    if not (request.output_schema and preset.output):
        return None
    if request.tools and preset.output_with_tools == "refused":
        return None
    if not (request.force_output or preset.output_with_tools == "free"):
        return None
    if preset.output == "json_object":
        return {"type": "json_object"}
    if (schema := strict_schema(request.output_schema)) is None:
        return None
    named = {"name": "answer", "strict": True, "schema": schema}
    return {"type": "json_schema", "json_schema": named}


def _tools(request: ModelRequest, preset: Preset) -> Json:
    choice, tools = request.settings.tool_choice, [_tool(tool) for tool in request.tools]
    if not tools or choice in (None, "auto"):
        return {"tools": tools or None}
    if choice == "none":
        return {} if preset.forces_calls == "never" else {"tools": tools, "tool_choice": "none"}
    named = {"type": "function", "function": {"name": choice}}
    forced = {"tools": tools, "tool_choice": choice if choice == "required" else named}
    match preset.forces_calls:
        case "by_name":
            return forced
        case "not_by_name":
            chosen = [tool for tool in tools if choice in ("required", tool["function"]["name"])]
            return {"tools": chosen, "tool_choice": "required"}
        case "unless_thinking" if request.settings.reasoning_effort in (None, "none"):
            return forced | dict(preset.thinking_off or {})
        case "unless_thinking":
            raise ConfigError(
                f"{preset.name}: cannot force a call while it thinks. "
                "Leave out tool_choice or reasoning_effort."
            )
        case "never":
            raise ConfigError(f"{preset.name}: cannot force a call. tool_choice is auto or none.")


def _tool(tool: ToolDefinition) -> Json:
    function = {"name": tool.name, "description": tool.description}
    return {"type": "function", "function": function | {"parameters": tool_schema(tool.parameters)}}
