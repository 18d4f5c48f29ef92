"""The first step of a resumed run: read it back, check that it may go on, apply decisions."""

import dataclasses
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from types import MappingProxyType

from drover_effect.domain.actions import Action
from drover_effect.domain.decisions import Decision
from drover_effect.domain.errors import ResumeError
from drover_effect.domain.frozen import frozen
from drover_effect.domain.records import RunResumed
from drover_effect.domain.submissions import Snapshot
from drover_effect.durable.conversations import read_messages
from drover_effect.durable.drift import drift, drift_below, drifted, restoration
from drover_effect.durable.reopening import not_paused, reopen, require_root
from drover_effect.durable.stored_log import StoredLog, storage_faults
from drover_effect.engine.opening import require_workable, setup_of, system_prompt
from drover_effect.engine.run import Run
from drover_effect.engine.state import RunState


@frozen
class Resumption:
    """What a caller asks of a resume."""

    decisions: Mapping[str, Decision] = field(default_factory=dict)
    decided_by: str | None = None
    accept_drift: bool = False
    cwd_was_given: bool = True


async def resume(run: Run, log: StoredLog, asked: Resumption) -> None:
    """Raises `ResumeError`, with nothing written, if the run may not go on."""
    with storage_faults():
        snapshot = await log.ports.find(run.context.run_id)
    _require_resumable(snapshot, run)
    await resume_claimed(run, log, snapshot, asked)


async def resume_claimed(run: Run, log: StoredLog, snapshot: Snapshot, asked: Resumption) -> None:
    """The same, for one who knows that no other attempt has the run."""
    with storage_faults():
        assert snapshot.first_position
        messages, replay = await read_messages(
            log.ports.store, snapshot.run.conversation_id, snapshot.first_position - 1
        )
        paused = await reopen(log, snapshot, replay, RunState(run.context.run_id, messages))
    paused.require_all_paused()
    run.journal.state = paused.state  # Only now: a half-read run looks like an open attempt.
    run.kit.unsettled |= {member.state.run_id: member.state for member in paused.family()}
    start, stored = run.state.start, run.state.setup
    assert start and stored
    run.context = dataclasses.replace(
        run.context,
        conversation_id=snapshot.run.conversation_id,
        tenant=snapshot.run.tenant or run.context.tenant,
        principal=snapshot.run.principal or run.context.principal,
        meta=MappingProxyType({**run.context.meta, **start.meta}),
        cwd=run.context.cwd if asked.cwd_was_given else Path(stored.cwd),
    )
    current = setup_of(run.spec, run.context, run.hooks)
    changes = drift(stored, current) + drift_below(run, paused, run.hooks)
    changes += restoration(snapshot, run.state)
    if changes and not (asked.accept_drift or _was_accepted(run.state, snapshot)):
        raise drifted(start.run_id, changes)
    await require_workable(run)
    decided = paused.records_for(asked.decisions, asked.decided_by, run.context.env)
    prompt = None
    if stored.spec["system_prompt"] != current.spec["system_prompt"]:
        prompt = await system_prompt(run)
    if not run.depth:
        log.actions = _actions(snapshot, run.state, asked, changes)
    run.journal.carry(paused.recovery)
    run.journal.add(RunResumed(changes, None if current == stored else current, prompt))
    for record in decided.pop(start.run_id, ()):
        run.journal.add(record)
    if snapshot.intent == "abort":
        run.control.request("abort")
    if decided:
        await run.journal.commit()  # Only the resume that holds the run may write below it.
        for member in paused.family():
            if records := decided.get(member.state.run_id):
                for event in await member.add(records):
                    run.kit.publish(event)
        paused.catch_up()


def _actions(
    snapshot: Snapshot, state: RunState, asked: Resumption, changes: list[str]
) -> list[Action]:
    """A scheduler acts for whoever queued the run again, which is in the audit trail already."""
    if snapshot.run.status == "paused":
        by, resumed = asked.decided_by, [Action("resume", asked.decided_by)]
    else:
        by, resumed = state.asked.by if state.asked else None, []
    return resumed + [Action("accept_drift", by, detail=change) for change in changes]


def _was_accepted(state: RunState, snapshot: Snapshot) -> bool:
    asked = state.asked
    return bool(asked and asked.accept_drift and asked.restored_in == snapshot.restored_in)


def _require_resumable(snapshot: Snapshot, run: Run) -> None:
    summary = (snapshot if run.depth else require_root(snapshot)).run
    if summary.status != "paused":
        raise not_paused(summary.run_id, summary.status)
    if summary.agent_id != run.spec.id:
        raise ResumeError(
            f"Run {summary.run_id!r} belongs to agent {summary.agent_id!r}, not {run.spec.id!r}."
        )
