"""A paused run and its paused subagents, read back so that they can be added to."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType

from drover_effect.domain.decisions import Decision
from drover_effect.domain.errors import ResumeError
from drover_effect.domain.records import Record
from drover_effect.domain.submissions import Snapshot, Submission
from drover_effect.durable.ports import StoragePorts
from drover_effect.durable.replay import Replay, lost_ending
from drover_effect.durable.stored_log import StoredLog
from drover_effect.engine.deciding import decision_records
from drover_effect.engine.endings import aborted, closing_records
from drover_effect.engine.state import RunState


@dataclass(slots=True)
class Reopened:
    """`recovery` is the ending that a dead attempt left out: folded, but still to be written."""

    log: StoredLog
    state: RunState
    recovery: list[Record]
    children: list["Reopened"]

    def family(self) -> Iterator["Reopened"]:
        """Each subagent before its parent, and this run last."""
        for child in self.children:
            yield from child.family()
        yield self

    def gather_pending(self) -> None:
        """A subagent's own log says what it waits on. Its parent's may be out of date."""
        for member in self.family():
            member.state.take_pending_from([child.state for child in member.children])

    def records_for(
        self,
        decisions: Mapping[str, Decision],
        by: str | None,
        env: Mapping[str, str] = MappingProxyType({}),
    ) -> dict[str, list[Record]]:
        """By the id of the run that they belong to. A `ResumeError` if any fits no pending call."""
        pending = {call.call_id: call for call in self.state.pending}
        records: dict[str, list[Record]] = {}
        for call_id, decision in decisions.items():
            if (call := pending.get(call_id)) is None:
                raise ResumeError(
                    f"Run {self.state.run_id!r} has no pending call {call_id!r:.100}. "
                    f"Its pending calls are: {', '.join(pending) or 'none'}."
                )
            records.setdefault(call.run_id, []).extend(decision_records(call, decision, env, by))
        return records

    async def add(self, records: list[Record]) -> None:
        """Append with no attempt. A `ResumeError` means that someone else wrote first."""
        try:
            await self.log.write(self.recovery + records, stays_paused=True)
        finally:
            await self.log.close()
        for record in records:
            self.state.apply(record)

    async def cancel(self) -> None:
        for member in self.family():
            await member.add(closing_records(member.state, aborted()))


async def reopen(
    log: StoredLog, snapshot: Snapshot, replay: Replay | None = None, state: RunState | None = None
) -> Reopened:
    """Fold a paused run, and aim `log` at its end."""
    summary = snapshot.run
    replay = replay or await Replay.of_run(log.ports.store, snapshot)
    state = state or RunState(summary.run_id)
    while entries := await replay.page(snapshot.last_position or 0):
        for record in replay.records(entries):
            state.apply(record)
    recovery = lost_ending(state)
    for record in recovery:
        state.apply(record)
    if state.end is None or state.end.status != "paused":
        raise replay.damaged("is due, says the ledger, but the run has ended")
    submission = Submission(summary.run_id, summary.conversation_id, summary.agent_id)
    log.aim(submission, replay.tail, is_new=False)
    return Reopened(log, state, recovery, await paused_children(log.ports, state))


async def paused_children(ports: StoragePorts, state: RunState) -> list[Reopened]:
    """Also brings what `state` knows of their pending calls up to date."""
    children = []
    for child in state.children.values():
        snapshot = None if child.has_settled else await ports.ledger.snapshot(child.run_id)
        if snapshot and snapshot.run.status == "paused":
            children.append(await reopen(StoredLog(ports), snapshot))
    state.take_pending_from([child.state for child in children])
    return children


def not_paused(run_id: str, status: str) -> ResumeError:
    return ResumeError(f"Run {run_id!r} is not paused: its status is {status!r}.")


def require_root(snapshot: Snapshot) -> Snapshot:
    if parent := snapshot.run.parent_run_id:
        raise ResumeError(
            f"Run {snapshot.run.run_id!r} is a subagent of run {parent!r}. "
            "Resume, pause or cancel the run at the top."
        )
    return snapshot
