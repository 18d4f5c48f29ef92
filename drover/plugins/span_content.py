"""Messages, arguments and results as span attributes: JSON, bounded, and with no `env` values."""

from collections.abc import Iterator, Mapping
from typing import Any

from drover_effect import Media, Message, Part, dump_json, parse_json, without_secrets

TEXT_CHARS = 16_384
MESSAGES = 100


def as_attribute(value: Any, env: Mapping[str, str]) -> str:
    def shown(value: Any) -> Any:
        match value:
            case str():
                return without_secrets(value, env)[:TEXT_CHARS]
            case None | bool() | int() | float():
                return value if shown(str(value)) == str(value) else shown(str(value))
            case Mapping():
                return {shown(str(key)): shown(item) for key, item in value.items()}
            case list() | tuple():
                return [shown(item) for item in value]
            case Media() | Iterator() | BaseException():  # Reading an iterator would use it up.
                return f"[{type(value).__name__}]"
        return shown(parse_json(dump_json(value)))

    try:
        return dump_json(shown(value)).decode()
    except Exception:  # Telemetry must not fail a call.
        return '"[no JSON form]"'


def _escaped(text: str) -> str:
    return dump_json(text).decode()[1:-1]


def message_form(message: Message) -> dict[str, Any]:
    if message.role == "assistant":
        parts = [_part_form(part) for part in message.parts if part.kind != "opaque"]
    elif message.role == "tool":
        response = "[error]" if message.is_error else message.content  # It is an exception's text.
        parts = [{"type": "tool_call_response", "id": message.call_id, "response": response}]
    else:
        parts = [{"type": "text", "content": message.content}]
    return {"role": message.role, "parts": parts}


def _part_form(part: Part) -> dict[str, Any]:
    if part.kind == "tool_call":
        call_id = part.call_id or None  # A new response's calls have none yet.
        return {"type": "tool_call", "id": call_id, "name": part.name, "arguments": part.input}
    assert part.kind != "opaque"
    return {"type": "text" if part.kind == "text" else "reasoning", "content": part.text}
