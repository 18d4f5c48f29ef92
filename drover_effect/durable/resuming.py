"""The first step of a resumed run: read it back, check that it may go on, apply decisions."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType

from drover_effect.domain.decisions import Decision
from drover_effect.domain.errors import ResumeError
from drover_effect.domain.records import Record, RunResumed, Setup
from drover_effect.domain.submissions import Snapshot, Submission
from drover_effect.durable.conversations import read_messages
from drover_effect.durable.replay import Replay, lost_ending
from drover_effect.durable.stored_log import StoredLog, storage_faults
from drover_effect.engine.deciding import decision_records
from drover_effect.engine.opening import require_workable, setup, system_prompt
from drover_effect.engine.run import Run
from drover_effect.engine.state import RunState


async def resume(
    run: Run,
    log: StoredLog,
    decisions: Mapping[str, Decision],
    decided_by: str | None,
    accept_drift: bool,
    cwd_was_given: bool,
) -> None:
    """Raises `ResumeError`, with nothing written, if the run may not go on."""
    with storage_faults():
        snapshot = await log.ports.find(run.context.run_id)
        _require_resumable(snapshot, run.spec.id)
        assert snapshot.first_position
        messages, replay = await read_messages(
            log.ports.store, snapshot.run.conversation_id, snapshot.first_position - 1
        )
        state = RunState(run.context.run_id, messages)
        recovery = await reopen(log, snapshot, replay, state)
    run.journal.state = state  # Only now: a run that is half read looks like an open attempt.
    start, stored = run.state.start, run.state.setup
    assert start and stored
    run.context = dataclasses.replace(
        run.context,
        conversation_id=snapshot.run.conversation_id,
        meta=MappingProxyType({**run.context.meta, **start.meta}),
        cwd=run.context.cwd if cwd_was_given else Path(stored.cwd),
    )
    current = setup(run)
    drift = _drift(stored, current)
    if drift and not accept_drift:
        raise ResumeError(
            f"Run {start.run_id!r} has drifted since it began: {'; '.join(drift)}. "
            "Resume it as it was, or pass accept_drift=True."
        )
    await require_workable(run)
    decided = records_for(run.state, decisions, decided_by, run.context.env)
    prompt = None
    if stored.spec["system_prompt"] != current.spec["system_prompt"]:
        prompt = await system_prompt(run)
    run.journal.carry(recovery)
    for record in [RunResumed(drift, None if current == stored else current, prompt), *decided]:
        run.journal.add(record)
    if snapshot.intent == "abort":
        run.control.request("abort")


async def reopen(
    log: StoredLog, snapshot: Snapshot, replay: Replay, state: RunState
) -> list[Record]:
    """Fold a paused run into `state`, and aim `log` at its end.

    Gives the ending that a dead attempt left out: folded already, but still to be written.
    """
    while entries := await replay.page(snapshot.last_position or 0):
        for record in replay.records(entries):
            state.apply(record)
    recovery = lost_ending(state)
    for record in recovery:
        state.apply(record)
    summary = snapshot.run
    if state.end is None or state.end.status != "paused":
        raise replay.damaged("is due, says the ledger, but the run has ended")
    submission = Submission(summary.run_id, summary.conversation_id, summary.agent_id)
    log.aim(submission, replay.tail, is_new=False)
    return recovery


def records_for(
    state: RunState,
    decisions: Mapping[str, Decision],
    by: str | None = None,
    env: Mapping[str, str] = MappingProxyType({}),
) -> list[Record]:
    """Raises `ResumeError` if any decision fits no pending call."""
    pending = {call.call_id: call for call in state.pending}
    for call_id in decisions.keys() - pending.keys():
        raise ResumeError(
            f"Run {state.run_id!r} has no pending call {call_id!r:.100}. "
            f"Its pending calls are: {', '.join(pending) or 'none'}."
        )
    return [
        record
        for call_id, decision in decisions.items()
        for record in decision_records(pending[call_id], decision, env, by)
    ]


def _require_resumable(snapshot: Snapshot, agent_id: str) -> None:
    summary = snapshot.run
    if summary.status != "paused":
        raise not_paused(summary.run_id, summary.status)
    if summary.agent_id != agent_id:
        raise ResumeError(
            f"Run {summary.run_id!r} belongs to agent {summary.agent_id!r}, not {agent_id!r}."
        )


def not_paused(run_id: str, status: str) -> ResumeError:
    return ResumeError(f"Run {run_id!r} is not paused: its status is {status!r}.")


def _drift(stored: Setup, current: Setup) -> list[str]:
    before, now = stored.spec, current.spec
    drift = [
        f"{part} was {'added' if part not in before else 'changed' if part in now else 'removed'}"
        for part in sorted(before.keys() | now.keys())
        if before.get(part) != now.get(part)
    ]
    if stored.cwd != current.cwd:
        drift.append(f"cwd was {stored.cwd!r}, and is {current.cwd!r}")
    return drift + [f"env lacks {name!r}" for name in stored.env if name not in current.env]
