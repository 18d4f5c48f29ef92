"""Requests, in the Messages format."""

import re
from collections.abc import Sequence
from dataclasses import replace

from drover.models.anthropic.schemas import output_schema, tool_schema
from drover.models.anthropic.settings import setting_fields
from drover.models.anthropic.traits import traits_of
from drover.models.http.encoder import EMPTY, Encoder, Json
from drover_effect import (
    AssistantMessage,
    Media,
    Message,
    ModelRequest,
    Part,
    ToolCall,
    ToolDefinition,
    ToolMessage,
    UserMessage,
)

_UNSAFE = re.compile(r"[^a-zA-Z0-9_-]")
_THOUGHTS = ("thinking", "redacted_thinking")


class MessagesEncoder(Encoder):
    """The API joins messages of one role in a row, so one with nothing to say is left out."""

    def __init__(self, model: str, name: str) -> None:
        super().__init__(model, name)
        self._traits = traits_of(model)
        self._has_tools = self._returns_thinking = True
        self._ids: dict[str, str] = {}
        self._used_ids: set[str] = set()

    def encode(self, request: ModelRequest) -> bytes:
        on_budget = self._traits.thinking == "budget" and request.settings.reasoning_effort
        if on_budget and not self._turn_may_think(request.messages):
            request = replace(request, settings=replace(request.settings, reasoning_effort=None))
        return super().encode(request)

    def _turn_may_think(self, messages: Sequence[Message]) -> bool:
        """On a budget, a tool loop can only think if it began with this model's thinking."""
        first = None
        for message in reversed(messages):
            if message.role == "user":
                break
            if message.role == "assistant":
                first = message
        if first is None:
            return True
        return first.model == self.name and any(map(self._thought, first.parts[:1]))

    def start_over(self) -> None:
        self._used_ids.clear()

    def fields(self, request: ModelRequest) -> Json:
        traits, settings = self._traits, request.settings
        extra = settings.extra_body or {}
        self._has_tools = bool(request.tools or extra.get("tools"))
        # With thinking off there is no way to have stale thinking dropped, rather than refused.
        self._returns_thinking = not (settings.reasoning_effort == "none" and traits.thinking_off)
        tools, system = list(map(_tool, request.tools)), _text(request.system_prompt)
        body = {"model": self.model, "stream": True, **setting_fields(request, traits)}
        body |= {"tools": tools or None, "system": system or None}
        if settings.prompt_cache is not False:
            # One mark follows the conversation. The other is on what all of a spec's runs share.
            body["cache_control"] = {"type": "ephemeral", **(extra.get("cache_control") or {})}
            for block in (system or tools)[-1:]:
                block["cache_control"] = body["cache_control"]
        # Claude can still call under a forced schema. Other makers' servers may not let it.
        forces = traits.has_output_format and (traits.is_claude or request.force_output)
        if forces and request.output_schema and (schema := output_schema(request.output_schema)):
            body.setdefault("output_config", {})["format"] = {
                "type": "json_schema",
                "schema": schema,
            }
        if request.messages and request.messages[0].role != "user":
            body["messages"] = self.user(UserMessage(""))
        return body

    def user(self, message: UserMessage) -> list[Json]:
        content = [*map(_media, message.media), *_text(message.content)]
        return [{"role": "user", "content": content or _text(EMPTY)}]

    def assistant(self, message: AssistantMessage, own: bool) -> list[Json]:
        own = own and (self._has_tools or not message.calls)
        content = [block for part in message.parts for block in self._blocks(part, own)]
        while content and content[-1].get("type") in _THOUGHTS:  # It may not come last.
            content.pop()
        return [{"role": "assistant", "content": content}] if content else []

    def _blocks(self, part: Part, own: bool) -> list[Json]:
        if part.kind == "tool_call":
            return self._call(part)
        if part.kind == "text":
            return [block | ((own and part.native) or {}) for block in _text(part.text)]
        if thought := self._thought(part):
            return [thought] if own and self._returns_thinking else []
        return [part.native] if own and part.kind == "opaque" else []

    def _thought(self, part: Part) -> Json | None:
        if part.kind == "opaque":
            return part.native if part.native.get("type") in _THOUGHTS else None
        if part.kind != "thinking":
            return None
        signature = (part.native or {}).get("signature", "")
        if self._traits.is_claude and not signature:  # Other servers want it back unsigned.
            return None
        return {"type": "thinking", "thinking": part.text, "signature": signature}

    def _call(self, call: ToolCall) -> list[Json]:
        if not self._has_tools:  # A request without tools may not hold calls.
            return _text(f"[Called {call.name} with {call.arguments}]")
        id = _safe(self.wire_id(call.call_id))
        if id in self._used_ids:  # An id may occur only once in the whole conversation.
            id = f"{id[:48]}_{len(self._used_ids)}"
        self._used_ids.add(id)
        self._ids[call.call_id] = id
        return [{"type": "tool_use", "id": id, "name": _safe(call.name), "input": call.input}]

    def results(self, messages: Sequence[ToolMessage]) -> list[Json]:
        results: list[Json] = []
        after: list[Json] = []
        for message in messages:
            text, media = _text(message.content), list(map(_media, message.media))
            if not self._has_tools:
                outcome = "failed" if message.is_error else "returned"
                after += _text(f"[{message.tool_name} {outcome}: {message.content}]") + media
                continue
            result: Json = {"type": "tool_result", "tool_use_id": self._ids[message.call_id]}
            if message.is_error:  # It may hold only text.
                result |= {"is_error": True, "content": text or _text(EMPTY)}
                after += media
            else:
                result["content"] = text + media or _text(EMPTY)
            results.append(result)
        return [{"role": "user", "content": results + after}]


def _tool(tool: ToolDefinition) -> Json:
    described = {"description": tool.description} if tool.description else {}
    return {"name": tool.name, **described, "input_schema": tool_schema(tool.parameters)}


def _text(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text and not text.isspace() else []


def _media(media: Media) -> Json:
    source = {"type": "base64", "media_type": media.media_type, "data": media.data}
    if media.url:
        source = {"type": "url", "url": media.url}
    if media.is_image:
        return {"type": "image", "source": source}
    titled = {"title": media.name[:500]} if media.name else {}
    return {"type": "document", "source": source, **titled}


def _safe(name: str) -> str:
    return _UNSAFE.sub("_", name[:64]) or "unnamed"
