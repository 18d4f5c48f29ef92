"""The event stream of the Responses protocol."""

from typing import Any

from drover.models.http.encoder import Json
from drover.models.http.failures import reported
from drover.models.http.streaming import CutShort, Decoder
from drover.models.responses.items import has_refusal, parts_of
from drover_effect import Deltas, ModelError, ModelResponse, StopReason, Text, Usage


class ResponsesDecoder(Decoder):
    """Deltas are only passed on. The response is made of finished items, which repeat them."""

    # The finished item repeats these, and they can be large.
    skipped = (b'{"type":"response.function_call_arguments.', b'{"type": "response.function_call_a')

    def __init__(self, deltas: Deltas) -> None:
        self._deltas = deltas
        self._text: list[str] = []
        self._calls_begun = 0
        self._finished: list[Json] = []
        self._response: Json | None = None

    def feed(self, event: Any) -> None:
        match kind := event.get("type"):
            case "response.output_text.delta":
                if piece := event.get("delta"):
                    self._text.append(piece)
                    self._deltas.text(piece)
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                if piece := event.get("delta"):
                    self._deltas.thinking(piece)
            case "response.reasoning_summary_part.added" if event.get("summary_index"):
                self._deltas.thinking("\n\n")
            case "response.output_item.added":
                self._calls_begun += event["item"].get("type") == "function_call"
            case "response.output_item.done":
                self._finished.append(event)
            case "response.completed" | "response.incomplete" | "response.failed":
                self._end({"status": kind.removeprefix("response.")} | event["response"])
            case None if "output" in event:  # From a server that ignores `stream`.
                self._end(event)
            case "error" | "response.error" | None if kind or event.get("error"):
                raise reported(event.get("error") or event)

    def _end(self, response: Json) -> None:
        self._response, self.done = response, True

    def finish(self) -> ModelResponse:
        if (response := self._response) is None:
            raise CutShort
        stop = _stop(response)
        items = self._items(response.get("output") or [])
        parts = parts_of(items)
        if self._text and not any(part.kind == "text" for part in parts):
            parts.append(Text("".join(self._text)))
        if has_refusal(items):
            stop = "refusal"
        elif stop == "refusal":
            parts = [Text("The content filter stopped the response.")]
        elif stop == "end" and not self._is_whole(items):
            raise CutShort
        return ModelResponse(parts, stop, _usage(response.get("usage") or {}))

    def _items(self, output: list[Json]) -> list[Json]:
        """Some servers leave the last event's list empty, and some finish no item before it."""
        if len(output) > len(self._finished):
            return output
        self._finished.sort(key=lambda event: event.get("output_index") or 0)
        return [event["item"] for event in self._finished]

    def _is_whole(self, items: list[Json]) -> bool:
        calls = sum(item.get("type") == "function_call" for item in items)
        return calls >= self._calls_begun and all(i.get("status") != "incomplete" for i in items)


def _stop(response: Json) -> StopReason:
    if error := response.get("error"):
        raise reported(error)
    status = response.get("status") or "completed"
    reason = (response.get("incomplete_details") or {}).get("reason")
    match status, reason:
        case "completed", _:
            return "end"
        case "incomplete", "max_output_tokens" | "max_tokens" | None:
            return "length"
        case "incomplete", "content_filter":
            return "refusal"
    message = f"The response stopped with {reason or status!r:.100} and no usable answer."
    raise ModelError(message, retryable=status != "incomplete")


def _usage(usage: Json) -> Usage:
    given, made = usage.get("input_tokens_details") or {}, usage.get("output_tokens_details") or {}
    return Usage(
        input_tokens=int(usage.get("input_tokens") or 0),
        output_tokens=int(usage.get("output_tokens") or 0),
        cache_read_tokens=int(given.get("cached_tokens") or 0),
        cache_write_tokens=int(given.get("cache_write_tokens") or 0),
        reasoning_tokens=int(made.get("reasoning_tokens") or 0),
    )
