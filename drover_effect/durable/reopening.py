"""A paused run and its subagents, read back so that they can be added to."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType

from drover_effect.domain.decisions import Decision
from drover_effect.domain.errors import ResumeError
from drover_effect.domain.events import Event
from drover_effect.domain.log import RunStatus
from drover_effect.domain.records import Record, RunEnded
from drover_effect.domain.submissions import Snapshot, Submission
from drover_effect.durable.ports import StoragePorts
from drover_effect.durable.replay import Replay
from drover_effect.durable.stored_log import StoredLog
from drover_effect.engine.deciding import decision_records
from drover_effect.engine.effects import account
from drover_effect.engine.endings import aborted, closing_records
from drover_effect.engine.projection import project
from drover_effect.engine.state import RunState


@dataclass(slots=True)
class Reopened:
    """A run as its log has it.

    Attributes:
        recovery: The ending that a dead attempt left out: folded, but still to be written.
        children: The subagents that it has not seen settle, by the id of their call.
    """

    log: StoredLog
    status: RunStatus
    state: RunState
    recovery: list[Record]
    children: dict[str, "Reopened"]

    def family(self) -> Iterator["Reopened"]:
        """Those that have not settled: each subagent before its parent, and this run last."""
        for child in self.children.values():
            yield from child.family()
        if self.status in ("paused", "running", "queued"):
            yield self

    def require_all_paused(self) -> None:
        """A subagent's lease may outlast that of its dead parent."""
        for member in self.family():
            if member.status == "running":
                raise ResumeError(
                    f"Run {self.state.run_id!r} is not paused: its subagent "
                    f"{member.state.run_id!r} is still running. Try again shortly."
                )

    def catch_up(self) -> None:
        """Pass what was added to subagents' logs on to their parents' states."""
        for member in self.family():
            for call_id, child in member.children.items():
                member.state.children[call_id].catch_up(child.state)

    def records_for(
        self,
        decisions: Mapping[str, Decision],
        by: str | None,
        env: Mapping[str, str] = MappingProxyType({}),
    ) -> dict[str, list[Record]]:
        """By the id of the run that they belong to. A `ResumeError` if any fits no pending call."""
        pending = {call.call_id: call for call in self.state.pending}
        states = {member.state.run_id: member.state for member in (self, *self.family())}
        records: dict[str, list[Record]] = {}
        for call_id, decision in decisions.items():
            if (call := pending.get(call_id)) is None:
                raise ResumeError(
                    f"Run {self.state.run_id!r} has no pending call {call_id!r:.100}. "
                    f"Its pending calls are: {', '.join(pending) or 'none'}."
                )
            done = account(states[call.run_id], call_id)
            decided = decision_records(call, decision, env, by, done)
            records.setdefault(call.run_id, []).extend(decided)
        return records

    async def add(self, records: list[Record]) -> list[Event]:
        """Append with no attempt. A `ResumeError` means that someone else wrote first."""
        try:
            await self.log.write(self.recovery + records, stays_paused=True)
        finally:
            await self.log.close()
        events = []
        for record in records:
            events += project(record, self.state)
            self.state.apply(record)
        return events

    async def cancel(self) -> None:
        await self.end(aborted())

    async def end(self, end: RunEnded) -> None:
        """Pause or settle with no attempt. A run that settles leaves no subagent paused."""
        if end.status != "paused":
            self.require_all_paused()
            for child in self.children.values():
                await child.cancel()
        if self.status in ("paused", "queued"):
            await self.add(closing_records(self.state, end))


async def reopen(
    log: StoredLog, snapshot: Snapshot, replay: Replay | None = None, state: RunState | None = None
) -> Reopened:
    """Fold a run, and aim `log` at its end."""
    summary = snapshot.run
    replay = replay or await Replay.of_run(log.ports.store, snapshot)
    state = state or RunState(summary.run_id)
    while entries := await replay.page(snapshot.last_position or 0):
        for record in replay.records(entries):
            state.apply(record)
    children = await read_children(log.ports, state)
    is_idle = summary.status in ("paused", "queued")
    recovery = recovery_of(state, children, snapshot.is_scheduled) if is_idle else []
    for record in recovery:
        state.apply(record)
    if is_idle and (state.end is None or state.end.status != "paused"):
        raise replay.damaged("is due, says the ledger, but the run has ended")
    submission = Submission(summary.run_id, summary.conversation_id, summary.agent_id)
    log.aim(submission, replay.tail, is_new=False)
    return Reopened(log, summary.status, state, recovery, children)


async def read_children(ports: StoragePorts, state: RunState) -> dict[str, Reopened]:
    """The subagents that `state` has not seen settle. Brings what it knows of them up to date."""
    children = {}
    for call_id, child in state.children.items():
        if not child.has_settled and (snapshot := await ports.ledger.snapshot(child.run_id)):
            children[call_id] = await reopen(StoredLog(ports), snapshot)
            child.catch_up(children[call_id].state)
    return children


def recovery_of(state: RunState, children: Mapping[str, Reopened], goes_on: bool) -> list[Record]:
    """A dead attempt's ending. It lasted as long as its subagents did, and that time counts."""
    ends = [child.state.end.time for child in children.values() if child.state.end]
    if state.clock is None:  # It recorded its own.
        return []
    records = closing_records(state, RunEnded("paused", goes_on=goes_on))
    return [dataclasses.replace(record, time=max([state.clock, *ends])) for record in records]


def not_paused(run_id: str, status: str) -> ResumeError:
    return ResumeError(f"Run {run_id!r} is not paused: its status is {status!r}.")


def require_root(snapshot: Snapshot) -> Snapshot:
    if parent := snapshot.run.parent_run_id:
        raise ResumeError(
            f"Run {snapshot.run.run_id!r} is a subagent of run {parent!r}. "
            "Resume, pause or cancel the run at the top."
        )
    return snapshot
