"""Requests, in the Chat Completions format."""

import hashlib
import re
from collections.abc import Sequence

from drover.models.chat.options import options
from drover.models.http.encoder import EMPTY, Encoder, Json
from drover.models.presets import Preset
from drover_effect import (
    AssistantMessage,
    ConfigError,
    Media,
    ModelRequest,
    Thinking,
    ToolCall,
    ToolMessage,
    UserMessage,
)

_USABLE_ID = re.compile(r"[\w-]{1,40}", re.ASCII)
_NOT_IN_A_NAME = re.compile(r"[^\w-]", re.ASCII)


class ChatEncoder(Encoder):
    def __init__(self, model: str, name: str, preset: Preset) -> None:
        super().__init__(model, name)
        self._preset = preset

    def start_over(self) -> None:
        self._assistant_spoke_last = True  # So the first turn is the user's.

    def fields(self, request: ModelRequest) -> Json:
        body = {"model": self.model, "stream": True, **options(self.model, request, self._preset)}
        if request.system_prompt.strip():
            body["messages"] = [{"role": "system", "content": request.system_prompt}]
        return body

    def user(self, message: UserMessage) -> list[Json]:
        content: str | list[Json] = _filled(message.content)
        if message.media:
            content = [_text(message.content)] if message.content.strip() else []
            for media in message.media:
                if not (block := self._media(media)):
                    advice = "by URL. Use Media.from_bytes" if self._preset.pdf else "as input"
                    raise ConfigError(f"{self._preset.name}: takes no PDF {advice}.")
                content.append(block)
        return self._in_turn({"role": "user", "content": content})

    def results(self, messages: Sequence[ToolMessage]) -> list[Json]:
        """A result holds only text, so media follows them all in a user message."""
        items: list[Json] = []
        shown: list[Json] = []
        for message in messages:
            id, text = self.wire_id(message.call_id), message.content
            for media in message.media:
                if block := self._media(media):
                    shown += [_text(f"From call {id} to {message.tool_name}:"), block]
                    text += "\n[An attachment follows in the next user message.]"
                else:  # The tool has run, so the run goes on, and the model is told.
                    text += "\n[A PDF was left out, since this model cannot be sent it.]"
            text = f"Error: {text}" if message.is_error else _filled(text)
            items.append({"role": "tool", "tool_call_id": id, "content": text})
        self._assistant_spoke_last = False
        return items + self._in_turn({"role": "user", "content": shown}) if shown else items

    def assistant(self, message: AssistantMessage, own: bool) -> list[Json]:
        text, calls = message.text, message.calls
        encoded: Json = {"role": "assistant", "content": _filled(text)}
        if calls:
            encoded["content"] = text if text.strip() else None
            encoded["tool_calls"] = [self._call(call, own) for call in calls]
        if self._preset.always_echoes:
            encoded["reasoning_content"] = ""
        for part in message.parts if own else ():
            if part.kind == "thinking":
                encoded |= self._echo(part, encoded)
        return self._in_turn(encoded)

    def stand_in_id(self, call: ToolCall) -> str:
        if _USABLE_ID.fullmatch(call.call_id) and not self._preset.strict_history:
            return call.call_id
        return hashlib.sha256(call.call_id.encode(errors="replace")).hexdigest()[:9]

    def _in_turn(self, item: Json) -> list[Json]:
        """`item`, after a word from the other side where turns must alternate."""
        is_assistant = item["role"] == "assistant"
        out_of_turn = is_assistant == self._assistant_spoke_last
        self._assistant_spoke_last = is_assistant
        if not (out_of_turn and self._preset.strict_history):
            return [item]
        return [{"role": "user" if is_assistant else "assistant", "content": "OK."}, item]

    def _echo(self, thinking: Thinking, encoded: Json) -> Json:
        """Reasoning goes back where it came. Most servers want it only with the calls it led to."""
        native = thinking.native or {}
        if (block := native.get("block")) is not None:
            thought = {"type": "thinking", "thinking": [_text(thinking.text)], **block}
            said = encoded["content"]
            return {"content": [thought, _text(said)] if said else [thought]}
        echo: Json = {}
        if "tool_calls" in encoded or self._preset.always_echoes:
            if field := native.get("field"):
                echo[field] = thinking.text
            if details := native.get("details"):
                echo["reasoning_details"] = details
        return echo

    def _call(self, call: ToolCall, own: bool) -> Json:
        # Servers check the calls in a history too, though a model may have written anything.
        function = {
            "name": _NOT_IN_A_NAME.sub("_", call.name[:64]) or "unnamed",
            "arguments": call.arguments if call.input else "{}",
        }
        encoded = {"id": self.wire_id(call.call_id), "type": "function", "function": function}
        return encoded | call.native if own and call.native else encoded

    def _media(self, media: Media) -> Json | None:
        if media.is_image:
            return {"type": "image_url", "image_url": {"url": media.as_url}}
        if (kind := self._preset.pdf) == "document_url":
            return {"type": "document_url", "document_url": media.as_url}
        if kind == "file_or_url" or (kind == "file" and media.data):
            file = {"filename": media.name or "document.pdf", "file_data": media.as_url}
            return {"type": "file", "file": file}
        return None


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _filled(text: str) -> str:
    return text if text.strip() else EMPTY
