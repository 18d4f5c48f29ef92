"""Responses, in Gemini's format."""

from dataclasses import dataclass
from typing import Any

from drover.models.gemini.tool_names import tool_name
from drover.models.http.encoder import Json
from drover.models.http.failures import reported
from drover.models.http.streaming import CutShort, Decoder
from drover_effect import (
    Deltas,
    ModelError,
    ModelResponse,
    Opaque,
    Part,
    StopReason,
    Text,
    Thinking,
    ToolCall,
    Usage,
    dump_json,
    printable,
)

# A reason in none of these, such as MALFORMED_FUNCTION_CALL, is a fault that is worth a retry.
_STOPS: dict[str, StopReason] = {"STOP": "end", "MAX_TOKENS": "length", "CONTINUATION": "length"}
_FILTERS = frozenset(
    {"SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "ESCALATION"}
    | {"MODEL_ARMOR", "IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"}
)
_LASTING_FAULTS = frozenset({"MISSING_THOUGHT_SIGNATURE", "PUP_LIMITED_DISABLED"})
_ABOUT_A_PART = frozenset({"text", "thought", "thoughtSignature", "partMetadata"})


@dataclass(frozen=True, slots=True)
class Unfinished(ModelResponse):
    """As much as one request may generate. The same request with `token` gets what follows."""

    token: str = ""


class GeminiDecoder(Decoder):
    """Gathers the chunks of one response.

    No event is marked as the last, and usage or a signature may follow the finish reason. So it
    is never `done`, and the body is read to its end.
    """

    def __init__(self, deltas: Deltas) -> None:
        self._deltas = deltas
        self._parts: list[Part] = []
        self._pieces: list[str] = []  # Of the text or the thought that is under way.
        self._is_thought = False
        self._signature: Json | None = None
        self._usage: Json = {}
        self._feedback: Json = {}
        self._ending: Json = {}
        self._id: str | None = None
        self._token: str | None = None

    def feed(self, event: Any) -> None:
        if candidates := event.get("candidates"):
            candidate = candidates[0]
            if content := candidate.get("content"):
                for part in content.get("parts") or ():
                    if len(part) == 1 and (text := part.get("text")) and not self._is_thought:
                        self._pieces.append(text)  # Nearly every chunk.
                        self._deltas.text(text)
                    else:
                        self._add(part)
            if "continuationToken" in candidate:
                self._token = candidate["continuationToken"]
            if (reason := candidate.get("finishReason")) and reason != "FINISH_REASON_UNSPECIFIED":
                self._ending, self._id = candidate, event.get("responseId")
        if usage := event.get("usageMetadata"):
            self._usage |= usage  # Running totals.
        if feedback := event.get("promptFeedback"):
            self._feedback |= feedback
        if error := event.get("error"):
            raise reported(error)

    def _add(self, part: Json) -> None:
        signature = part.get("thoughtSignature")
        native = {"thoughtSignature": signature} if signature else None
        if (call := part.get("functionCall")) is not None:
            self._close()
            name, arguments = tool_name(call.get("name") or "unnamed"), call.get("args") or {}
            wire_id = str(call.get("id") or "") or None
            self._parts.append(ToolCall(name, dump_json(arguments).decode(), "", wire_id, native))
        elif not part.get("text") and any(part[key] for key in part.keys() - _ABOUT_A_PART):
            self._close()
            self._parts.append(Opaque(part))  # Such as code that the provider ran.
        elif part.get("text") or native:
            self._add_prose(part, native)

    def _add_prose(self, part: Json, native: Json | None) -> None:
        """Pieces join as they would have come unstreamed: in parts with one signature at most."""
        is_thought = bool(part.get("thought"))
        if is_thought != self._is_thought or (native and self._signature):
            self._close()
        if text := part.get("text"):
            self._is_thought = is_thought
            self._pieces.append(text)
            (self._deltas.thinking if is_thought else self._deltas.text)(text)
        if self._pieces:
            self._signature = native or self._signature
        else:  # A signature with no text to go on.
            self._parts.append(Opaque({**part, "text": ""}))

    def _close(self) -> None:
        if self._pieces:
            kind = Thinking if self._is_thought else Text
            self._parts.append(kind("".join(self._pieces), self._signature))
        self._pieces, self._is_thought, self._signature = [], False, None

    def finish(self) -> ModelResponse:
        usage = _usage(self._usage)
        reason, blocked = self._ending.get("finishReason"), self._feedback.get("blockReason")
        if reason in _STOPS and blocked in (None, "BLOCKED_REASON_UNSPECIFIED"):
            self._close()
            if reason == "CONTINUATION" and self._token:
                return Unfinished(self._parts, "length", usage, self._token)
            return ModelResponse(self._parts, _STOPS[reason], usage)
        if blocked:
            said = _explained(blocked, self._feedback, "blockReasonMessage")
            return ModelResponse([Text(f"The prompt was blocked: {said}")], "refusal", usage)
        if not reason:
            raise CutShort
        said = f"The response stopped with {_explained(reason, self._ending, 'finishMessage')}"
        if reason in _FILTERS:
            return ModelResponse([Text(said)], "refusal", usage)
        if self._id:
            said += f" Response id: {printable(self._id, 100)}."
        raise ModelError(said, retryable=reason not in _LASTING_FAULTS)


def _explained(reason: str, source: Json, message_key: str) -> str:
    ratings = source.get("safetyRatings") or ()
    details = [rating.get("category") for rating in ratings if rating.get("blocked")]
    said = ": ".join(filter(None, [reason, *details, source.get(message_key)]))
    return printable(said, 500).removesuffix(".") + "."


def _usage(usage: Json) -> Usage:
    def count(kind: str) -> int:
        return int(usage.get(f"{kind}TokenCount") or 0)

    return Usage(
        input_tokens=count("prompt") + count("toolUsePrompt"),
        output_tokens=count("candidates") + count("thoughts"),
        cache_read_tokens=count("cachedContent"),
        reasoning_tokens=count("thoughts"),
    )
