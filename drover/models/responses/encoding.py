"""Messages, as the input items of the Responses protocol."""

import hashlib
import re
from collections.abc import Sequence

from drover.models.http.encoder import EMPTY, Encoder, Json
from drover.models.responses.fields import request_fields
from drover_effect import (
    AssistantMessage,
    Media,
    ModelRequest,
    Part,
    Text,
    ToolCall,
    ToolMessage,
    UserMessage,
)

_NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")
_LONGEST_NAME = 64


class ResponsesEncoder(Encoder):
    list_name = "input"

    def __init__(self, model: str, name: str, at_openai: bool) -> None:
        super().__init__(model, name)
        self._at_openai = at_openai

    def fields(self, request: ModelRequest) -> Json:
        return request_fields(self.model, request, self._at_openai)

    def user(self, message: UserMessage) -> list[Json]:
        return [{"role": "user", "content": _content(message.content, message.media)}]

    def results(self, messages: Sequence[ToolMessage]) -> list[Json]:
        return [
            {
                "type": "function_call_output",
                "call_id": self.wire_id(m.call_id),
                "output": _content(f"Error: {m.content}" if m.is_error else m.content, m.media),
            }
            for m in messages
        ]

    def assistant(self, message: AssistantMessage, own: bool) -> list[Json]:
        # Some servers want nothing between the calls and their results.
        parts: Sequence[Part] = message.parts if own else [Text(message.text), *message.calls]
        items = [item for part in parts if (item := self._item(part, own))]
        while items and items[-1]["type"] == "reasoning":  # Refused without what it led to.
            items.pop()
        return items

    def stand_in_id(self, call: ToolCall) -> str:
        if _as_name(call.call_id) == call.call_id:
            return call.call_id
        return f"call_{hashlib.sha256(ascii(call.call_id).encode()).hexdigest()[:24]}"

    def _item(self, part: Part, own: bool) -> Json | None:
        native = (own and part.native) or {}
        if part.kind == "tool_call":
            return native | {
                "type": "function_call",
                "call_id": self.wire_id(part.call_id),
                "name": _as_name(part.name),
                "arguments": part.arguments if part.input else "{}",
            }
        if part.kind == "text" or (part.kind == "thinking" and "phase" in native):
            return _said(part.text, native) if part.text.strip() else None
        return native if "type" in native else None


def _said(text: str, native: Json) -> Json:
    """With an id it is an output item, which has a longer form."""
    item = native | {"type": "message", "role": "assistant", "content": text}
    if "id" in native:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        item |= {"status": "completed", "content": content}
    return item


def _as_name(text: str) -> str:
    return _NOT_IN_A_NAME.sub("_", text[:_LONGEST_NAME]) or "unnamed"


def _content(text: str, media: Sequence[Media]) -> str | list[Json]:
    if not media:
        return text or EMPTY
    blocks = [_attachment(one) for one in media]
    return [{"type": "input_text", "text": text}, *blocks] if text else blocks


def _attachment(media: Media) -> Json:
    if media.is_image:
        return {"type": "input_image", "image_url": media.as_url, "detail": "auto"}
    if media.url:
        return {"type": "input_file", "file_url": media.url}
    name = media.name or "document"
    filename = name if name.endswith(".pdf") else f"{name}.pdf"  # The suffix tells the type.
    return {"type": "input_file", "filename": filename, "file_data": media.as_url}
