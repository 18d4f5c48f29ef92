"""The worker's chunks, put together into a response."""

import json
import re
from typing import Any

from drover_effect import Deltas, ModelResponse, Part, Text, Thinking, ToolCall, Usage

_OPEN, _CLOSE = "<tool_call>", "</tool_call>"
_NAME = re.compile(r'"name"\s*:\s*"([^"]*)')
_ARGUMENTS = re.compile(r'"arguments"\s*:\s*(.*)', re.DOTALL)


class Reply:
    """Streams a response's text, without the call markup that mistral.rs lets through."""

    def __init__(self, deltas: Deltas, *, expect_calls: bool) -> None:
        self._deltas = deltas
        self._expect_calls = expect_calls
        self._thinking: list[str] = []
        self._text: list[str] = []
        self._calls: list[ToolCall] = []
        self._held = ""  # What may yet become the opening tag, or that tag and all after it.

    def take(self, chunk: dict[str, Any]) -> ModelResponse | None:
        """Add a chunk. The last one gives the response."""
        if thinking := chunk.get("thinking"):
            self._thinking.append(thinking)
            self._deltas.thinking(thinking)
        if text := chunk.get("text"):
            self._held += text
            self._release(_markup_start(self._held) if self._expect_calls else len(self._held))
        self._calls += [ToolCall(name, arguments) for name, arguments in chunk.get("calls", ())]
        return self._finish(chunk) if chunk.get("finish") else None

    def _release(self, count: int) -> None:
        text, self._held = self._held[:count], self._held[count:]
        if text:
            self._text.append(text)
            self._deltas.text(text)

    def _finish(self, last: dict[str, Any]) -> ModelResponse:
        if not self._calls:
            self._calls = [_salvage(markup) for markup in self._held.split(_OPEN)[1:]]
        if not self._calls:
            self._release(len(self._held))
        parts: list[Part] = []
        if self._thinking:
            parts.append(Thinking("".join(self._thinking)))
        if self._text:
            parts.append(Text("".join(self._text)))
        input_tokens, output_tokens = last.get("usage") or (0, 0)
        return ModelResponse(
            (*parts, *self._calls),
            "length" if last["finish"] == "length" else "end",
            Usage(input_tokens, output_tokens, cost_usd=0.0),
        )


def _markup_start(text: str) -> int:
    """Where the opening tag starts, or may once more text arrives."""
    if (start := text.find(_OPEN)) >= 0:
        return start
    start = text.rfind("<")
    return start if start >= 0 and _OPEN.startswith(text[start:]) else len(text)


def _salvage(markup: str) -> ToolCall:
    """A call that mistral.rs did not accept. It stays a call, so the model learns what is wrong."""
    body = markup.partition(_CLOSE)[0].strip()
    try:
        call = json.loads(body)
        return ToolCall(str(call["name"]), json.dumps(call.get("arguments", {})))
    except (ValueError, TypeError, KeyError, RecursionError):
        name, arguments = _NAME.search(body), _ARGUMENTS.search(body)
        return ToolCall(name[1] if name else "", arguments[1] if arguments else body)
