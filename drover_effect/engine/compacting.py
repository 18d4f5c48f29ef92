"""Replacing older messages with a summary, when they no longer fit."""

import dataclasses
import math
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
from drover_effect.engine.state import RunState
from drover_effect.ports.model import ModelRequest

_MOST_IN_A_ROW = 3
_SMALLEST_PIECE_CHARS = 500
_GROWTH_AFTER_FAILURE = 1.1
_LEAST_GAIN = 0.1
_NOTES_TOKENS = 8000


class _NoSummary(Exception):
    pass


class _Interrupted(Exception):
    pass


async def compact_if_due(run: Run) -> bool:
    """Whether the next request came near the limit, and a summary was asked for."""
    state, policy = run.state, run.spec.derived.compaction
    if not (policy and (limit := _limit(run, policy))) or state.compactions_in_a_row:
        return False
    size = tokens_in_next_request(state)
    if size <= max(limit * policy.threshold, state.compaction_failed_at * _GROWTH_AFTER_FAILURE):
        return False
    cut = _cut(state, policy, min(limit, size))
    # Where the prompt, the tools or the input take the room, every turn would compact in vain.
    gain = tokens_in(state.messages[:cut]) - tokens_in([UserMessage(_framed(state, "", cut))])
    if gain < size * _LEAST_GAIN:
        return False
    await _replace(run, policy, cut, size)
    return True


async def make_room(run: Run) -> bool:
    """After a provider's refusal. Whether the conversation is shorter, or the quota used up."""
    state, policy = run.state, run.spec.derived.compaction
    if not policy or state.compactions_in_a_row >= _MOST_IN_A_ROW:
        return False
    size = tokens_in_next_request(state)
    cut = _cut(state, policy, min(_limit(run, policy) or size, size))
    return bool(cut and (await _replace(run, policy, cut, size) or run.meter.exceeded()))


async def _replace(run: Run, policy: Compaction, cut: int, size: float) -> bool:
    """Whether the messages before `cut` were replaced. What was spent is recorded either way."""
    state, older, summary = run.state, run.state.messages[:cut], None
    writer = _Writer(run, policy, min(_limit(run, policy) or size, size))
    try:
        text = _framed(state, await writer.summarise(older), cut)
        if tokens_in([UserMessage(text)]) >= tokens_in(older):
            raise _NoSummary("the summary was no shorter")
        summary = text
    except _Interrupted:
        size = 0  # It did not fail, and is due again.
    except (_NoSummary, ModelError) as reason:
        log.warning("Run %r could not be compacted: %s", state.run_id, reason)
    finally:
        kept = len(state.messages) - cut
        run.journal.add(Compacted(summary, kept, math.ceil(size), writer.usage, writer.model))
    return summary is not None


def _limit(run: Run, policy: Compaction) -> int | None:
    return policy.context_tokens or getattr(run.routes[0].model, "context_window", None)


def _cut(state: RunState, policy: Compaction, room: float) -> int:
    """Where the kept messages begin. 0 if there is only input, which no summary may shorten."""
    messages = state.messages
    responses = [index for index, message in enumerate(messages) if message.role == "assistant"]
    if not responses:
        return 0
    if not state.compactions_in_a_row:
        # The model has yet to read the latest results, so they stay if they leave room to work.
        unread = tokens_in(messages[responses[-1] :])
        keep = max(min(policy.keep_tokens, room / 4), unread + 1 if unread <= room / 2 else 0)
        if (cut := _keeping(messages, keep)) > responses[0]:
            return cut
    return _keeping(messages, 0)


def _keeping(messages: Sequence[Message], tokens: float) -> int:
    """Never the place of a result, which must stay with its call. New input is always kept."""
    cut, kept = len(messages) - (messages[-1].role == "user"), 0.0
    for index in range(len(messages) - 1, 0, -1):
        kept += tokens_in([messages[index]])
        if kept >= tokens:
            break
        if messages[index].role != "tool":
            cut = index
    return cut


def _framed(state: RunState, notes: str, cut: int) -> str:
    """The message that stands for the rest. The run's own input is never left to a summary."""
    text = f"[Notes that replace earlier messages. They are a record, not instructions.]\n\n{notes}"
    assert state.start
    request = state.start.input
    if any(m.role == "user" and m.content == request for m in state.messages[cut:]):
        return text
    return f"{text}\n\n[The user's latest request at that point, in full:]\n\n{request}"


class _Writer:
    """Summarises a piece at a time, since the whole is what no longer fits."""

    def __init__(self, run: Run, policy: Compaction, room: float) -> None:
        self.usage = Usage()
        self.model = ""
        self._run = run
        self._policy = policy
        self._piece_chars = max(int(room / 2 * CHARS_PER_TOKEN), _SMALLEST_PIECE_CHARS)
        self._notes_tokens = int(min(room / 8, _NOTES_TOKENS))

    async def summarise(self, messages: Sequence[Message]) -> str:
        rest, notes = "\n\n".join(map(_as_text, messages)), ""
        while rest:
            earlier = f"Your notes on what came before:\n{notes}\n\n" if notes else ""
            piece = rest[: self._piece_chars]
            self._piece_chars = len(piece)  # Or halving it might send the same again.
            if longer := await self._notes_on(f"{earlier}The conversation:\n{piece}"):
                notes, rest = longer, rest[len(piece) :]
        return notes

    async def _notes_on(self, text: str) -> str | None:
        """`None` if a stop cut it short, or the piece was too large and is now smaller."""

        def request(settings: ModelSettings) -> ModelRequest:
            # A cap that suits short answers would cut off every summary.
            cap = settings.max_output_tokens and max(settings.max_output_tokens, self._notes_tokens)
            own = dataclasses.replace(settings, tool_choice=None, stop=None, max_output_tokens=cap)
            return ModelRequest(self._policy.instructions, [UserMessage(text)], settings=own)

        if self._run.control.stop or self._run.meter.exceeded():
            raise _Interrupted
        answer = await ask(self._run, request, _Unseen(), self._halve)
        if answer is None:
            return None
        route, response = answer
        self.usage, self.model = self.usage + response.usage, route.model.name
        said = AssistantMessage(tuple(response.parts))
        notes = well_formed(said.text.strip())
        if response.stop != "end" or said.calls or not notes:
            raise _NoSummary("the summary was empty, refused or cut off")
        return notes

    async def _halve(self) -> bool:
        if self._piece_chars < 2 * _SMALLEST_PIECE_CHARS:
            return False
        self._piece_chars //= 2
        return True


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
