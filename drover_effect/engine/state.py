"""A run's state: a fold over its records."""

from dataclasses import dataclass, field, replace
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
    as_written: ToolCall  # Before any plugin changed it.
    phase: Phase = "waiting"
    verdict: r.Verdict | None = None  # The last decision on it.
    started: r.CallStarted | None = None  # Its last start, unless someone has since said to rerun.
    was_started: bool = False  # It had started when someone said to rerun it.
    repeats: str | None = None  # The first call in doubt that this one is a repeat of.
    result: ToolMessage | None = None
    parent: str | None = None  # The call whose program made it. If so, it is never held.
    doubts: tuple[ToolCall, ...] = ()  # The calls of its own program that ended in doubt.

    @property
    def key(self) -> str:
        """Its idempotency key. To a tool, a repeat is the call in doubt run again."""
        return self.repeats or self.call.call_id

    @property
    def forms(self) -> list[ToolCall]:
        """As it runs, and as it was written if that differs: a plugin may stamp each anew."""
        return [self.call] if self.call is self.as_written else [self.call, self.as_written]


@dataclass(slots=True)
class Child:
    """A subagent. `agent_id` is the name that the registry has it under."""

    run_id: str
    agent_id: str
    has_settled: bool = False
    pending: list[PendingCall] = field(default_factory=list)
    turns: int = 0
    usage: Usage = field(default_factory=Usage)

    def catch_up(self, own: "RunState") -> None:
        """Go by its own log. After a crash or a decision, its parent's is out of date."""
        self.pending = own.pending
        self.turns, self.usage = own.spent()


@dataclass(slots=True)
class RunState:
    """All that the next step depends on. It changes only as logs say."""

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
    inner: dict[str, CallState] = field(default_factory=dict)  # The open calls of programs.
    effects: dict[str, CallState] = field(default_factory=dict)  # Until their program succeeds.
    in_doubt: dict[str, list[ToolCall]] = field(default_factory=dict)  # Each call's `forms`.
    failed: set[str] = field(default_factory=set)  # The keys of calls decided to have failed.
    children: dict[str, Child] = field(default_factory=dict)  # By the id of the call.
    counted: tuple[int, int] = (0, 0)  # So many messages took so many tokens, said the provider.
    compactions_in_a_row: int = 0
    compaction_failed_at: int = 0  # Tokens.
    forgets: bool = True  # A summary replaces messages, as it does for the model.
    seconds: float = 0.0
    clock: float | None = None  # The time of the last record, while an attempt is open.
    end: r.RunEnded | None = None
    steps: int = 0  # Responses, summaries and results.
    asked: r.ResumeAsked | None = None  # Until it is resumed.
    accepted_drift: list[str] = field(default_factory=list)
    _open_calls: int = 0

    def call(self, call_id: str) -> CallState:
        """A call of this turn, or an open one of a program."""
        return self.calls.get(call_id) or self.inner[call_id]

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
                call = self.call(record.call_id)
                call.phase, call.started = "running", record
            case r.CallEnded():
                self._call_ended(record)
            case r.CallHeld():
                call = self.calls[record.call_id]
                if call.phase == "running":  # It timed out.
                    self.in_doubt[call.key] = call.forms
                call.phase, call.repeats = record.reason, record.repeats or call.repeats
            case r.CallDecided():
                call = self.calls[record.call_id]
                call.was_started |= call.started is not None
                call.phase, call.verdict, call.started = "waiting", record.verdict, None
                if record.verdict == "failed":  # Only this says that there was no effect.
                    self.in_doubt.pop(call.key, None)
                    self.failed.add(call.key)
            case r.CallChanged():
                call = self.call(record.call_id)
                call.call = replace(call.call, arguments=record.arguments)
            case r.CallOpened():
                made = ToolCall(record.name, record.arguments, record.call_id)
                self.inner[record.call_id] = CallState(made, made, parent=record.parent_call_id)
            case r.CallReused():
                self.effects[record.call_id].parent = record.parent_call_id
            case r.SubagentStarted():
                child = Child(record.run_id, record.agent_id)
                self.children.setdefault(record.call_id, child).pending = []
            case r.SubagentEnded():
                child = self.children[record.call_id]
                child.has_settled, child.pending = record.status != "paused", record.pending
                child.turns, child.usage = record.turns, record.usage
                self.in_doubt |= record.in_doubt
            case r.Compacted():
                self._compacted(record)
            case r.OutputRejected():
                self.messages.append(UserMessage(record.reason))
                self.rejections += 1
                self.answered = False
            case r.RunStarted():
                self.start, self.setup, self.clock = record, record.setup, record.time
                self.system_prompt = record.system_prompt
                self.messages += [*record.history, UserMessage(record.input, record.media)]
            case r.ResumeAsked():
                self.asked = record
            case r.RunResumed():
                self.end, self.clock, self.asked = None, record.time, None
                self.accepted_drift += record.drift
                self.setup = record.setup or self.setup
                if record.system_prompt is not None:
                    self.system_prompt = record.system_prompt
            case r.RunEnded():
                self.end, self.clock = record, None
                if record.usage:
                    self.usage += record.usage
                for call in self.calls.values():
                    if call.phase == "running" and call.started:
                        call.phase = "waiting" if call.started.idempotent else "unknown_outcome"

    def _responded(self, record: r.ModelResponded) -> None:
        self.messages.append(record.message)
        self.turns += 1
        self.steps += 1
        self.usage += record.usage
        self.response = record
        self.calls = {call.call_id: CallState(call, call) for call in record.message.calls}
        self._open_calls = len(self.calls)
        self.answered = not self.calls
        self.compactions_in_a_row = 0
        if tokens := record.usage.total_tokens:
            self.counted = len(self.messages), tokens

    def _compacted(self, record: r.Compacted) -> None:
        self.usage += record.usage
        self.steps += 1
        self.compaction_failed_at = record.tokens if record.summary is None else 0
        if record.summary is not None and self.forgets:
            self.messages[: len(self.messages) - record.kept] = [UserMessage(record.summary)]
            self.compactions_in_a_row += 1
            self.counted = 0, 0

    def _call_ended(self, record: r.CallEnded) -> None:
        state = self.call(record.call_id)
        state.phase = "ended"
        state.result = ToolMessage(
            record.call_id, state.call.name, record.content, record.is_error, record.media
        )
        if record.in_doubt:
            self.in_doubt[state.key] = state.forms
        self.steps += 1
        if state.parent:
            del self.inner[record.call_id]
            if record.in_doubt:
                self.calls[state.parent].doubts += (state.as_written,)
            if state.started and not (state.started.idempotent or record.is_error):
                self.effects[record.call_id] = state
            return
        if self.effects and not record.is_error:
            self.effects = {k: c for k, c in self.effects.items() if c.parent != record.call_id}
        self._open_calls -= 1
        if not self._open_calls:
            self.messages += self._results()
            self.calls = {}

    def _results(self) -> list[ToolMessage]:
        return [call.result for call in self.calls.values() if call.result]

    @property
    def pending(self) -> list[PendingCall]:
        """In call order, those of subagents included."""
        pending = []
        for call_id, state in self.calls.items():
            if state.phase == "approval" or state.phase == "unknown_outcome":
                name, input = state.call.name, state.call.input
                pending.append(PendingCall(call_id, state.phase, name, input, self.run_id))
            elif state.phase != "ended" and call_id in self.children:
                pending += self.children[call_id].pending
        return pending

    def spent(self) -> tuple[int, Usage]:
        """The turns and usage of the run and its subagents."""
        children = self.children.values()
        turns = self.turns + sum(child.turns for child in children)
        return turns, sum((child.usage for child in children), self.usage)

    def for_next_run(self) -> list[Message]:
        """Input that only ever met with an error stays out, or it could fail every later run.

        So does that of a submission which ended before it had a spec.
        """
        is_blank = self.setup and not self.setup.cwd
        if is_blank or (self.end and self.end.status == "error" and not self.turns):
            return self.messages[:-1]
        return self.messages

    def result(self, end: r.RunEnded, output: Any = None) -> RunResult[Any]:
        """The run as it stands, with this ending."""
        turns, usage = self.spent()
        return RunResult(
            run_id=self.run_id,
            status=end.status,
            output=output,
            final_text=self.response.message.text if self.response else "",
            error=end.error,
            pending=self.pending if end.status == "paused" else [],
            turns=turns,
            usage=usage,
            messages=self.messages + self._results(),
        )
