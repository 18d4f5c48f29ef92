"""A request as plain JSON, in the shape that chat templates expect."""

import hashlib
from typing import Any

from drover_effect import ConfigError, Message, ModelRequest, ToolCall, ToolDefinition


def encode_request(request: ModelRequest) -> dict[str, Any]:
    """The messages, the tools, the schema to force, if any, and the settings that were given."""
    _require_supported(request)
    settings = request.settings
    sampling = {"temperature": settings.temperature, "max_tokens": settings.max_output_tokens}
    system = [{"role": "system", "content": request.system_prompt}] if request.system_prompt else []
    return {
        "messages": [*system, *map(_message, request.messages)],
        "tools": [] if settings.tool_choice == "none" else [_tool(tool) for tool in request.tools],
        # A grammar for the answer leaves no way to write a call.
        "schema": request.output_schema if request.force_output else None,
        "stop": settings.stop or None,
        "effort": settings.reasoning_effort,
        **{name: value for name, value in sampling.items() if value is not None},
    }


def _require_supported(request: ModelRequest) -> None:
    settings = request.settings
    if settings.tool_choice not in (None, "auto", "none"):
        raise ConfigError("local: cannot force a call. tool_choice is auto or none.")
    if settings.extra_headers or settings.extra_body:
        raise ConfigError("local: sends no request, so it has no extra_headers or extra_body.")
    if any(message.role != "assistant" and message.media for message in request.messages):
        raise ConfigError("local: takes no images or PDFs. Choose a model that does.")


def _tool(tool: ToolDefinition) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _message(message: Message) -> dict[str, Any]:
    match message.role:
        case "user":
            return {"role": "user", "content": message.content}
        case "assistant":
            calls = {"tool_calls": [_call(c) for c in message.calls]} if message.calls else {}
            return {"role": "assistant", "content": message.text, **calls}
        case "tool":
            return {
                "role": "tool",
                "tool_call_id": _short_id(message.call_id),
                "name": message.tool_name,
                "content": f"Error: {message.content}" if message.is_error else message.content,
            }


def _call(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": call.input}
    return {"id": _short_id(call.call_id), "type": "function", "function": function}


def _short_id(call_id: str) -> str:
    # Mistral's templates refuse any id that is not nine letters or digits.
    return hashlib.sha256(call_id.encode()).hexdigest()[:9]
