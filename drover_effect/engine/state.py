"""A run's state: a fold over its records."""

from dataclasses import dataclass, field
from typing import Any, Literal

from drover_effect.domain import records as r
from drover_effect.domain.decisions import PendingCall
from drover_effect.domain.messages import Message, ToolCall, ToolMessage, UserMessage
from drover_effect.domain.results import RunResult
from drover_effect.domain.usage import Usage

Phase = Literal["waiting", "approval", "unknown_outcome", "running", "ended"]


@dataclass(slots=True)
class CallState:
    """Where one call stands.

    | Phase                     | Record            | Next phase                            |
    |---------------------------|-------------------|---------------------------------------|
    | waiting                   | CallStarted       | running                               |
    | waiting, running          | CallHeld          | approval or unknown_outcome           |
    | approval, unknown_outcome | CallDecided       | waiting                               |
    | running                   | RunEnded (paused) | unknown_outcome; waiting if idempotent|
    | any                       | CallEnded         | ended                                 |
    """

    call: ToolCall
    phase: Phase = "waiting"
    verdict: r.Verdict | None = None  # The last decision on it.
    started: r.CallStarted | None = None  # Its last start, unless someone has since said to rerun.
    was_started: bool = False  # It had started when someone said to rerun it.
    repeats: str | None = None  # The first call in doubt that this one is a repeat of.
    result: ToolMessage | None = None

    @property
    def key(self) -> str:
        """Its idempotency key. To a tool, a repeat is the call in doubt run again."""
        return self.repeats or self.call.call_id


@dataclass(slots=True)
class RunState:
    """All that the next step depends on. Only `apply` changes it."""

    run_id: str
    messages: list[Message] = field(default_factory=list)
    start: r.RunStarted | None = None
    setup: r.Setup | None = None
    system_prompt: str = ""
    turns: int = 0
    usage: Usage = field(default_factory=Usage)
    rejections: int = 0
    response: r.ModelResponded | None = None  # The last one.
    answered: bool = False  # That response has no calls, and has not been judged yet.
    calls: dict[str, CallState] = field(default_factory=dict)  # Its calls, until all have ended.
    in_doubt: dict[str, ToolCall] = field(default_factory=dict)
    seconds: float = 0.0
    clock: float | None = None  # The time of the last record, while an attempt is open.
    end: r.RunEnded | None = None
    _open_calls: int = 0

    def apply(self, record: r.Record) -> None:
        if self.clock is not None:
            self.seconds += max(0.0, record.time - self.clock)
            self.clock = record.time
        match record:
            case r.TurnStarted() | r.ModelRetried():
                pass
            case r.ModelResponded():
                self._responded(record)
            case r.CallStarted():
                call = self.calls[record.call_id]
                call.phase, call.started = "running", record
            case r.CallEnded():
                self._call_ended(record)
            case r.CallHeld():
                call = self.calls[record.call_id]
                if call.phase == "running":  # It timed out.
                    self.in_doubt[call.key] = call.call
                call.phase, call.repeats = record.reason, record.repeats or call.repeats
            case r.CallDecided():
                call = self.calls[record.call_id]
                call.was_started |= call.started is not None
                call.phase, call.verdict, call.started = "waiting", record.verdict, None
                if record.verdict == "failed":  # Only this says that there was no effect.
                    self.in_doubt.pop(call.key, None)
            case r.OutputRejected():
                self.messages.append(UserMessage(record.reason))
                self.rejections += 1
                self.answered = False
            case r.RunStarted():
                self.start, self.setup, self.clock = record, record.setup, record.time
                self.system_prompt = record.system_prompt
                self.messages += [*record.history, UserMessage(record.input, record.media)]
            case r.RunResumed():
                self.end, self.clock = None, record.time
                self.setup = record.setup or self.setup
                if record.system_prompt is not None:
                    self.system_prompt = record.system_prompt
            case r.RunEnded():
                self.end, self.clock = record, None
                for call in self.calls.values():
                    if call.phase == "running" and call.started:
                        call.phase = "waiting" if call.started.idempotent else "unknown_outcome"

    def _responded(self, record: r.ModelResponded) -> None:
        self.messages.append(record.message)
        self.turns += 1
        self.usage += record.usage
        self.response = record
        self.calls = {call.call_id: CallState(call) for call in record.message.calls}
        self._open_calls = len(self.calls)
        self.answered = not self.calls

    def _call_ended(self, record: r.CallEnded) -> None:
        state = self.calls[record.call_id]
        state.phase = "ended"
        state.result = ToolMessage(
            record.call_id, state.call.name, record.content, record.is_error, record.media
        )
        if record.in_doubt:
            self.in_doubt[state.key] = state.call
        self._open_calls -= 1
        if not self._open_calls:
            self.messages += self._results()
            self.calls = {}

    def _results(self) -> list[ToolMessage]:
        return [call.result for call in self.calls.values() if call.result]

    @property
    def pending(self) -> list[PendingCall]:
        return [
            PendingCall(call_id, state.phase, state.call.name, state.call.input)
            for call_id, state in self.calls.items()
            if state.phase == "approval" or state.phase == "unknown_outcome"
        ]

    def result(self, end: r.RunEnded, output: Any = None) -> RunResult[Any]:
        """The run as it stands, with this ending."""
        return RunResult(
            run_id=self.run_id,
            status=end.status,
            output=output,
            final_text=self.response.message.text if self.response else "",
            error=end.error,
            pending=self.pending if end.status == "paused" else [],
            turns=self.turns,
            usage=self.usage,
            messages=self.messages + self._results(),
        )
