"""Replacing older messages with a summary, when they no longer fit."""

import dataclasses
from collections.abc import Sequence

from drover_effect.domain.compaction import Compaction
from drover_effect.domain.errors import ModelError
from drover_effect.domain.messages import AssistantMessage, Message, UserMessage
from drover_effect.domain.records import Compacted
from drover_effect.domain.settings import ModelSettings
from drover_effect.domain.text import well_formed
from drover_effect.domain.usage import Usage
from drover_effect.domain.validation import log
from drover_effect.engine.asking import ask
from drover_effect.engine.run import Run
from drover_effect.engine.sizing import CHARS_PER_TOKEN, tokens_in, tokens_in_next_request
from drover_effect.ports.model import ModelRequest

_MOST_IN_A_ROW = 3
_SMALLEST_PIECE_CHARS = 500
_GROWTH_AFTER_FAILURE = 1.1


class _NoSummary(Exception):
    pass


def is_due(run: Run) -> bool:
    """Whether the next request comes near the limit. After a failure, that waits for growth."""
    if not ((policy := run.spec.derived.compaction) and (limit := _limit(run, policy))):
        return False
    least = max(limit * policy.threshold, run.state.compaction_failed_at * _GROWTH_AFTER_FAILURE)
    return not run.state.compactions_in_a_row and tokens_in_next_request(run.state) > least


async def compact(run: Run) -> bool:
    """Whether the conversation is now shorter. A failed, empty or cut-off summary changes none."""
    policy, state = run.spec.derived.compaction, run.state
    if not policy or state.compactions_in_a_row >= _MOST_IN_A_ROW:
        return False
    size = tokens_in_next_request(state)
    room = min(_limit(run, policy) or size, size)
    keep = 0 if state.compactions_in_a_row else min(policy.keep_tokens, room / 4)
    cut = _cut(state.messages, keep)
    if not any(message.role == "assistant" for message in state.messages[:cut]):
        return False  # There is only input, and a summary is no way to shorten that.
    writer = _Writer(run, policy, int(room / 2 * CHARS_PER_TOKEN))
    try:
        summary: str | None = _framed(run, await writer.summarise(state.messages[:cut]), cut)
        if tokens_in([UserMessage(summary or "")]) >= tokens_in(state.messages[:cut]):
            raise _NoSummary("it was no shorter")
    except (_NoSummary, ModelError) as reason:
        summary = None
        if run.control.stop:
            size = 0  # It did not fail, and is due again.
        else:
            log.warning("Run %r could not be compacted: %s", state.run_id, reason)
    kept = len(state.messages) - cut
    run.journal.add(Compacted(summary, kept, round(size), writer.usage, writer.model))
    return summary is not None


def _limit(run: Run, policy: Compaction) -> int | None:
    return policy.context_tokens or getattr(run.routes[0].model, "context_window", None)


def _cut(messages: Sequence[Message], keep_tokens: float) -> int:
    """Where the kept messages begin: never at a result, which must stay with its call."""
    cut, kept = len(messages), 0.0
    for index in range(len(messages) - 1, 0, -1):
        kept += tokens_in([messages[index]])
        is_new_input = index == len(messages) - 1 and messages[index].role == "user"
        if kept > keep_tokens and not is_new_input:
            break
        if messages[index].role != "tool":
            cut = index
    return cut


def _framed(run: Run, notes: str, cut: int) -> str:
    """The message that stands for the rest. The run's own input is never left to a summary."""
    text = f"[Earlier messages were replaced by these notes on them.]\n\n{notes}"
    assert run.state.start
    request = run.state.start.input
    if any(m.role == "user" and m.content == request for m in run.state.messages[cut:]):
        return text
    return f"{text}\n\n[The request that you are working on:]\n\n{request}"


class _Writer:
    """Summarises a piece at a time, since the whole is what no longer fits."""

    def __init__(self, run: Run, policy: Compaction, piece_chars: int) -> None:
        self.usage = Usage()
        self.model = ""
        self._run = run
        self._policy = policy
        self._piece_chars = max(piece_chars, _SMALLEST_PIECE_CHARS)

    async def summarise(self, messages: Sequence[Message]) -> str:
        rest, notes = "\n\n".join(map(_as_text, messages)), ""
        while rest:
            earlier = f"Your notes on what came before:\n{notes}\n\n" if notes else ""
            piece = rest[: self._piece_chars]
            if longer := await self._notes_on(f"{earlier}The conversation:\n{piece}"):
                notes, rest = longer, rest[len(piece) :]
        return notes

    async def _notes_on(self, text: str) -> str | None:
        """`None` if the piece was too large, and has been made smaller."""

        def request(settings: ModelSettings) -> ModelRequest:
            plain = dataclasses.replace(settings, tool_choice=None, stop=None)
            return ModelRequest(self._policy.instructions, [UserMessage(text)], settings=plain)

        answer = await ask(self._run, request, _Unseen(), self._halve)
        if answer is None:
            if self._run.control.stop:
                raise _NoSummary("the run was stopped")
            return None
        route, response = answer
        self.usage, self.model = self.usage + response.usage, route.model.name
        notes = well_formed(AssistantMessage(tuple(response.parts)).text.strip())
        if response.stop != "end" or not notes:
            raise _NoSummary("the summary was empty, refused or cut off")
        return notes

    async def _halve(self) -> bool:
        self._piece_chars //= 2
        return self._piece_chars >= _SMALLEST_PIECE_CHARS


class _Unseen:
    """A summary's deltas are not the run's."""

    def text(self, piece: str) -> None: ...

    def thinking(self, piece: str) -> None: ...


def _as_text(message: Message) -> str:
    if message.role == "assistant":
        calls = "".join(f"\n[Calls {call.name} with {call.arguments}]" for call in message.calls)
        return f"Agent: {message.text}{calls}"
    attached = "".join(f"\n[Attached: {item.name or item.media_type}]" for item in message.media)
    if message.role == "user":
        return f"User: {message.content}{attached}"
    outcome = "Error from" if message.is_error else "Result of"
    return f"{outcome} {message.tool_name}: {message.content}{attached}"
