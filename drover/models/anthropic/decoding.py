"""Responses, in the Messages format."""

from collections import defaultdict
from typing import Any

from drover.models.http.encoder import Json
from drover.models.http.failures import reported
from drover.models.http.streaming import CutShort, Decoder
from drover_effect import (
    AssistantMessage,
    Deltas,
    ModelError,
    ModelResponse,
    Opaque,
    Part,
    Text,
    Thinking,
    ToolCall,
    Usage,
    dump_json,
    parse_json,
)


class Paused(ModelResponse):
    """The start of a response, which the server will go on with if it is sent back."""


class _Block:
    """A block as it began, and the pieces that have come since for each of its fields."""

    def __init__(self, start: Json) -> None:
        self.start = start
        self.pieces: defaultdict[str, list[str]] = defaultdict(list)

    def part(self) -> Part:
        added = {field: "".join(pieces) for field, pieces in self.pieces.items()}
        arguments = added.pop("partial_json", "")
        block = self.start | {key: (self.start.get(key) or "") + v for key, v in added.items()}
        match block["type"]:
            case "text":
                cited = {"citations": block["citations"]} if block.get("citations") else None
                return Text(block.get("text") or "", cited)
            case "thinking":
                signed = {"signature": block["signature"]} if block.get("signature") else None
                return Thinking(block.get("thinking") or "", signed)
            case "tool_use":
                arguments = arguments or dump_json(block.get("input") or {}).decode()
                wire_id = str(block.get("id") or "") or None
                return ToolCall(block.get("name") or "unnamed", arguments, "", wire_id)
        return Opaque(block | {"input": parse_json(arguments)} if arguments else block)


class MessagesDecoder(Decoder):
    """Gathers the events of one response."""

    def __init__(self, deltas: Deltas) -> None:
        self._deltas = deltas
        self._blocks: list[_Block] = []
        self._at_index: dict[Any, _Block] = {}
        self._reason: str | None = None
        self._details: Json = {}
        self._usage: Json = {}

    def feed(self, event: Any) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            delta, index = event["delta"], event.get("index")
            if delta["type"] == "text_delta":  # Nearly every event.
                block = self._at_index.get(index) or self._open(index, {"type": "text"})
                if text := delta["text"]:
                    block.pieces["text"].append(text)
                    self._deltas.text(text)
            else:
                self._extend(index, delta)
        elif kind == "content_block_start":
            self._open(event.get("index"), event["content_block"])
        elif kind == "message_start":
            self._note(event["message"], event["message"])
        elif kind == "message_delta":
            self._note(event.get("delta") or {}, event)
        elif kind == "message_stop":
            self.done = True
        elif kind == "message":  # The server ignored `stream`.
            for index, whole in enumerate(event["content"]):
                self._open(index, whole)
            self._note(event, event)
            self.done = True
        elif kind == "error" or event.get("error"):
            raise reported(event.get("error") or event)
        elif "code" in event and "message" in event:  # llama.cpp does not wrap its errors.
            raise reported(event)

    def _open(self, index: Any, start: Json) -> _Block:
        block = self._at_index[index] = _Block(start)
        self._blocks.append(block)
        if start["type"] == "text" and start.get("text"):
            self._deltas.text(start["text"])
        elif start["type"] == "thinking" and start.get("thinking"):
            self._deltas.thinking(start["thinking"])
        return block

    def _extend(self, index: Any, delta: Json) -> None:
        kind = delta["type"]
        if kind == "input_json_delta":
            self._at_index[index].pieces["partial_json"].append(delta["partial_json"])
        elif kind == "thinking_delta":
            block = self._at_index.get(index) or self._open(index, {"type": "thinking"})
            if thought := delta["thinking"]:
                block.pieces["thinking"].append(thought)
                self._deltas.thinking(thought)
        elif kind == "signature_delta":
            self._at_index[index].start["signature"] = delta["signature"]
        elif kind == "citations_delta":
            start = self._at_index[index].start
            start["citations"] = [*(start.get("citations") or ()), delta["citation"]]
        elif (other := self._at_index.get(index)) and kind == f"{other.start['type']}_delta":
            for field, piece in delta.items():  # So that a block of a new kind goes back whole.
                if field != "type" and isinstance(piece, str):
                    other.pieces[field].append(piece)

    def _note(self, ending: Json, counted: Json) -> None:
        self._reason = ending.get("stop_reason") or self._reason
        self._details = ending.get("stop_details") or self._details
        # Counts are running totals, and one that has not changed may be null or left out.
        self._usage |= {key: count for key, count in (counted.get("usage") or {}).items() if count}

    def finish(self) -> ModelResponse:
        reason, blocks, usage = self._reason, self._blocks, _usage(self._usage)
        if reason is None:
            raise CutShort
        if reason == "refusal":
            why = [self._details.get(key) for key in ("category", "explanation")]
            said = [_text_of(blocks), ": ".join(filter(None, why))]
            return ModelResponse([Text("\n\n".join(filter(None, said)))], "refusal", usage)
        if reason in ("max_tokens", "model_context_window_exceeded"):
            if blocks and blocks[-1].start["type"] not in ("text", "thinking", "tool_use"):
                blocks.pop()  # Half of a server's own block cannot be sent back.
            return ModelResponse([block.part() for block in blocks], "length", usage)
        parts = [block.part() for block in blocks]
        has_calls = any(part.kind == "tool_call" for part in parts)
        if reason in ("pause_turn", "compaction"):
            return (ModelResponse if has_calls else Paused)(parts, "end", usage)
        if reason in ("end_turn", "stop_sequence") or (reason == "tool_use" and has_calls):
            return ModelResponse(parts, "end", usage)
        raise ModelError(
            f"The response stopped with {reason!r:.80} and no usable answer.",
            retryable=reason in ("tool_use", "schema_enforcement_failed"),
        )


def _text_of(blocks: list[_Block]) -> str:
    parts = (block.part() for block in blocks if block.start["type"] == "text")
    return AssistantMessage(tuple(parts)).text


def _usage(usage: Json) -> Usage:
    read = int(usage.get("cache_read_input_tokens", 0))
    written = int(usage.get("cache_creation_input_tokens", 0))
    return Usage(
        input_tokens=int(usage.get("input_tokens", 0)) + read + written,
        output_tokens=int(usage.get("output_tokens", 0)),
        cache_read_tokens=read,
        cache_write_tokens=written,
        reasoning_tokens=int(usage.get("output_tokens_details", {}).get("thinking_tokens") or 0),
    )
