"""Responses, in the Chat Completions format as real servers bend it."""

from typing import Any

from drover.models.chat.fragments import CallFragments
from drover.models.http.failures import reported
from drover.models.http.streaming import CutShort, Decoder
from drover_effect import (
    Deltas,
    ModelError,
    ModelResponse,
    Part,
    StopReason,
    Text,
    Thinking,
    Usage,
)

_STOPS: dict[str, StopReason] = {
    "length": "length",
    "max_tokens": "length",
    "model_length": "length",
    "content_filter": "refusal",
    "refusal": "refusal",
    "sensitive": "refusal",
}
_FAULTS = ("error", "abort", "insufficient_system_resource", "malformed_function_call")


class ChatDecoder(Decoder):
    """Gathers the chunks of one response."""

    def __init__(self, deltas: Deltas) -> None:
        self._deltas = deltas
        self._text: list[str] = []
        self._refusal: list[str] = []
        self._thinking: list[str] = []
        self._thinking_field: str | None = None
        self._details: list[dict[str, Any]] = []
        self._block: dict[str, Any] | None = None  # Set if thinking came as a block of content.
        self._filtered: list[str] = []
        self._calls = CallFragments()
        self._reason = ""
        self._usage: dict[str, Any] = {}
        self._began = False

    def feed(self, event: Any) -> None:
        if usage := event.get("usage"):
            self._usage = usage  # Some servers repeat a running total.
        if error := event.get("error"):
            raise _failure(error)
        if not (choices := event.get("choices")):
            if "error" in (event.get("object"), event.get("type")):
                raise reported(event)
            return
        choice = choices[0]
        self._began = True
        if reason := choice.get("finish_reason"):
            self._reason = reason.lower()
            self._ending(event, choice)
        if delta := choice.get("delta"):
            content = delta.get("content")
            if len(delta) == 1 and content and type(content) is str:  # Nearly every chunk.
                self._text.append(content)
                self._deltas.text(content)
            else:
                self._delta(delta)
        elif "delta" not in choice and (whole := choice.get("message")):
            self._delta(whole)
            self.done = True

    def _ending(self, event: dict[str, Any], choice: dict[str, Any]) -> None:
        groq = event.get("x_groq") or {}
        self._usage = event.get("usage") or choice.get("usage") or groq.get("usage") or self._usage
        if error := choice.get("error") or groq.get("error"):
            raise _failure(error)
        for category, verdict in (choice.get("content_filter_results") or {}).items():
            if isinstance(verdict, dict) and verdict.get("filtered"):
                self._filtered.append(category)

    def _delta(self, delta: dict[str, Any]) -> None:
        for field in ("reasoning_content", "reasoning"):
            if (thought := delta.get(field)) and isinstance(thought, str):
                self._thinking_field = field
                self._think(thought)
                break
        for detail in delta.get("reasoning_details") or ():
            self._detail(detail)
        if content := delta.get("content"):
            self._content(content)
        if refusal := delta.get("refusal"):
            self._refusal.append(refusal)
        for fragment in delta.get("tool_calls") or ():
            self._calls.add(fragment)

    def _content(self, content: Any) -> None:
        match content:
            case str(text) | {"type": "text", "text": str(text)} if text:
                self._text.append(text)
                self._deltas.text(text)
            case {"type": "thinking", "thinking": list(pieces)}:
                self._think("".join(piece.get("text", "") for piece in pieces))
                signature = content.get("signature")
                self._block = {"signature": signature} if signature else self._block or {}
            case list():
                for block in content:
                    self._content(block)

    def _think(self, thought: str) -> None:
        if thought:
            self._thinking.append(thought)
            self._deltas.thinking(thought)

    def _detail(self, detail: dict[str, Any]) -> None:
        """A router streams each block of signed reasoning in pieces, and wants it back whole."""
        last = self._details[-1] if self._details else {}
        same = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if not (last and same) or "data" in detail:
            self._details.append(detail)
            return
        for key, value in detail.items():
            if value:
                last[key] = (last.get(key) or "") + value if key in ("text", "summary") else value

    def finish(self) -> ModelResponse:
        if not (self._reason or (self.done and self._began)):
            raise CutShort
        calls = self._calls.finish()
        if self._reason in _FAULTS or (self._reason == "tool_calls" and not (calls or self._text)):
            message = f"The response stopped with {self._reason!r} and no usable answer."
            raise ModelError(message, retryable=True)
        parts: list[Part] = []
        if self._thinking or self._details or self._block:
            parts.append(Thinking("".join(self._thinking), self._native()))
        stop = "refusal" if self._refusal else _STOPS.get(self._reason, "end")
        if stop == "refusal" and not self._refusal:  # First, since a long message is cut.
            self._text.insert(0, f"[{', '.join([self._reason, *self._filtered])}] ")
        if text := "".join(self._text + self._refusal):
            parts.append(Text(text))
        return ModelResponse([*parts, *calls], stop, _usage(self._usage))

    def _native(self) -> dict[str, Any]:
        if self._block is not None:
            return {"block": self._block}
        native = {"field": self._thinking_field, "details": self._details}
        return {key: value for key, value in native.items() if value}


def _failure(error: Any) -> ModelError:
    """Groq reports a malformed call as a bad request, though another try may mend it."""
    if isinstance(error, dict) and error.get("code") == "tool_use_failed":
        return ModelError(str(reported(error)), retryable=True)
    return reported(error)


def _usage(usage: dict[str, Any]) -> Usage:
    def count(key: str, within: str | None = None) -> int:
        return int(((usage.get(within) or {}) if within else usage).get(key) or 0)

    prompt = count("prompt_tokens")
    return Usage(
        input_tokens=prompt,
        # Some servers count reasoning in the total, and not in the completion.
        output_tokens=max(count("completion_tokens"), count("total_tokens") - prompt),
        cache_read_tokens=count("cached_tokens", "prompt_tokens_details")
        or count("prompt_cache_hit_tokens")
        or count("cached_tokens"),
        cache_write_tokens=count("cache_write_tokens", "prompt_tokens_details"),
        reasoning_tokens=count("reasoning_tokens", "completion_tokens_details"),
        cost_usd=_cost(usage),
    )


def _cost(usage: dict[str, Any]) -> float | None:
    if not isinstance(cost := usage.get("cost"), int | float):
        return None
    # On the user's own key for the upstream provider, OpenRouter's cost is only its fee.
    details = usage.get("is_byok") and usage.get("cost_details")
    return float(cost + ((details or {}).get("upstream_inference_cost") or 0))
