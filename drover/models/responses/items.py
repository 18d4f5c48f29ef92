"""A response's output items, as parts that keep what must go back with them."""

from collections.abc import Sequence

from drover.models.http.encoder import Json
from drover_effect import Opaque, Part, Text, Thinking, ToolCall, dump_json


def parts_of(items: Sequence[Json]) -> list[Part]:
    parts: list[Part] = []
    answered = any(item.get("phase") == "final_answer" and _text(item) for item in items)
    # An id ties an item to the reasoning before it, and is refused if that does not go back.
    ties: tuple[str, ...] = ()
    for item in items:
        match item.get("type"):
            case "reasoning":
                parts.append(thinking := _thinking(item))
                ties = ("id",) if thinking.native else ()
            case "message":
                # Commentary beside an answer must not become part of the run's output.
                kind = Thinking if answered and item.get("phase") == "commentary" else Text
                if text := _text(item):
                    parts.append(kind(text, _only(item, *ties, "phase") or None))
            case "function_call":
                parts.append(_call(item, _only(item, *ties, "namespace") or None))
            case _:
                parts.append(Opaque(item))
    return parts


def has_refusal(items: Sequence[Json]) -> bool:
    messages = (item for item in items if item.get("type") == "message")
    return any(block.get("refusal") for item in messages for block in item.get("content") or ())


def _text(message: Json) -> str:
    blocks = message.get("content") or ()
    return "".join([block.get("text") or block.get("refusal") or "" for block in blocks])


def _thinking(item: Json) -> Thinking:
    blocks = item.get("content") or item.get("summary") or ()
    text = "\n\n".join([block.get("text") or "" for block in blocks])
    if not (item.get("encrypted_content") or item.get("content")):
        return Thinking(text)  # Nothing is stored, so its id alone would refer to nothing.
    kept = _only(item, "type", "id", "summary", "content", "encrypted_content")
    return Thinking(text, {"summary": []} | kept)


def _call(item: Json, native: Json | None) -> ToolCall:
    arguments = item.get("arguments") or "{}"
    if not isinstance(arguments, str):
        arguments = dump_json(arguments).decode()
    wire_id = str(item.get("call_id") or "") or None
    return ToolCall(item.get("name") or "unnamed", arguments, "", wire_id, native)


def _only(item: Json, *keys: str) -> Json:
    return {key: item[key] for key in keys if item.get(key)}
