"""What an application can do with stored runs, with no spec at hand."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

import anyio

from drover_effect.domain.actions import Action, ActionPage, StoredAction
from drover_effect.domain.decisions import Decision
from drover_effect.domain.errors import ConfigError, NotFoundError, ResumeError, StorageError
from drover_effect.domain.frozen import frozen
from drover_effect.domain.log import RunStatus, Tail
from drover_effect.domain.names import is_id
from drover_effect.domain.records import Record, ResumeAsked
from drover_effect.domain.submissions import RunSummary, Snapshot
from drover_effect.domain.text import parse_json
from drover_effect.durable.arguments import require_ids, require_page, require_statuses
from drover_effect.durable.ports import StoragePorts
from drover_effect.durable.reading import RunReader, StoredRun, cursor_before
from drover_effect.durable.reopening import Reopened, not_paused, reopen, require_root
from drover_effect.durable.replay import Replay
from drover_effect.durable.stored_log import StoredLog

FORMAT_VERSION = 1
"""Of the records, and of the tables that hold them."""

_PATIENCE_SECONDS = 10.0
_POLL_SECONDS = 0.02


@frozen
class RunPage:
    """Runs, newest first. Pass `cursor` to get the next page; it is `None` on the last."""

    runs: list[RunSummary]
    cursor: int | None


class Operations:
    """The async forms, as `storage.aio`. A missing run or conversation is a `NotFoundError`."""

    def __init__(self, ports: StoragePorts) -> None:
        self._ports = ports

    async def list_runs(
        self,
        status: RunStatus | Sequence[RunStatus] | None = None,
        *,
        conversation_id: str | None = None,
        agent_id: str | None = None,
        tenant: str | None = None,
        principal: str | None = None,
        cursor: int | None = None,
        limit: int = 100,
    ) -> RunPage:
        """One page of the runs with a status, or any of several, that match all that is given."""
        statuses = None if status is None else require_statuses(status)
        wanted = {
            "conversation_id": conversation_id,
            "agent_id": agent_id,
            "tenant": tenant,
            "principal": principal,
        }
        require_ids(**wanted)
        before = require_page(cursor, limit)
        found = await self._ports.ledger.scan(statuses, **wanted, before=before, limit=limit + 1)
        return RunPage([snapshot.run for snapshot in found[:limit]], _next_cursor(found, limit))

    async def list_actions(
        self,
        run_id: str | None = None,
        *,
        tenant: str | None = None,
        cursor: int | None = None,
        limit: int = 100,
    ) -> ActionPage:
        """One page of the audit trail: of all runs, or of a run at the top and its subagents."""
        require_ids(tenant=tenant)
        before = require_page(cursor, limit)
        if run_id is not None:
            await self._ports.find(run_id)
        found = await self._ports.ledger.actions(run_id, tenant, before, limit + 1)
        return ActionPage(found[:limit], _next_cursor(found, limit))

    async def get_run(self, run_id: str) -> StoredRun:
        """A run with its pending calls, its decisions and its stored events."""
        return await RunReader(self._ports, run_id).whole()

    async def decide(
        self, run_id: str, decisions: Mapping[str, Decision], *, by: str | None = None
    ) -> None:
        """Record decisions on pending calls, by `call_id`, for the next resume to apply.

        `by` says who decided. If the run is still finishing other calls, this waits up to 10
        seconds for it to pause. Raises `ResumeError`, and records nothing, if any does not fit.
        """
        if not (isinstance(decisions, Mapping) and decisions):
            raise ConfigError("decisions must map at least one call_id to a decision.")
        await self._rule(run_id, decisions, by, [])

    async def requeue(
        self,
        run_id: str,
        decisions: Mapping[str, Decision] | None = None,
        *,
        by: str | None = None,
        accept_drift: bool = False,
    ) -> int:
        """Have a host carry on a paused run that was submitted to it, after any decisions.

        Gives the cursor that its new events come after. Raises `ResumeError` as `decide` does.
        """
        snapshot = require_root(await self._ports.find(run_id))
        if not snapshot.is_scheduled:
            raise ResumeError(f"Run {run_id!r} is not a host's. Carry it on with resume_agent.")
        if snapshot.run.status != "paused" and not decisions:
            raise not_paused(run_id, snapshot.run.status)
        asked = ResumeAsked(by, accept_drift, snapshot.restored_in)
        position = await self._rule(run_id, decisions or {}, by, [asked])
        await self._ports.wake.notify()
        return cursor_before(position)

    async def _rule(
        self, run_id: str, decisions: Mapping[str, Decision], by: str | None, then: list[Record]
    ) -> int:
        """The run's own entry is written last, and ends with `then`. Gives its position."""
        require_ids(by=by)
        left, position = dict(decisions), 0

        async def record(paused: Reopened) -> bool:
            nonlocal position
            records = paused.records_for(left, by)
            records.setdefault(run_id, []).extend(then)
            for member in paused.family():
                if own := records.get(member.state.run_id):
                    if not await _wins_race(member.add(own)):
                        return False
                    for decided in own:
                        left.pop(getattr(decided, "call_id", ""), None)
            position = paused.log.position
            return True

        if refusal := await self._amend(run_id, record):
            raise not_paused(run_id, refusal.run.status)
        return position

    async def cancel_run(self, run_id: str, *, by: str | None = None) -> RunSummary:
        """Abort a run in any process, or a paused one. Does nothing to one that has settled.

        Waits up to 10 seconds for its owner. If the status is still `running`, the request stands.
        """
        require_ids(by=by)
        snapshot = require_root(await self._ports.find(run_id))
        paused = await self._reopen(snapshot) if snapshot.run.status == "paused" else None
        if paused and snapshot.intent != "abort":
            paused.log.actions = [Action("abort", by)]
        # With subagents it takes several writes, so the request goes first: it outlasts a crash.
        if not (paused and not paused.children and await _cancel(paused)):
            await self._ports.ledger.request(run_id, "abort", by)
            await self._ports.wake.notify()
            await self._amend(run_id, _cancel)
        await self._ports.wake.notify()  # The conversation's next run may be ready.
        return (await self._ports.find(run_id)).run

    async def pause_run(self, run_id: str, *, by: str | None = None) -> None:
        """Ask a run in any process to pause. Does not wait for that."""
        require_ids(by=by)
        require_root(await self._ports.find(run_id))
        await self._ports.ledger.request(run_id, "pause", by)
        await self._ports.wake.notify()

    async def export_conversation(self, conversation_id: str) -> dict[str, Any]:
        """Every record of a conversation, as plain JSON, checked against the log's digests.

        If it has a state, `state` holds that. If it has had subagents, `subagents` holds the
        export of each.
        """
        store = self._ports.store
        tail = await store.tail(conversation_id) if is_id(conversation_id) else None
        entries = await store.export(conversation_id) if tail else []
        if tail is None or not (entries or await store.tail(conversation_id)):  # Deleted since.
            raise NotFoundError(f"There is no conversation {conversation_id!r:.100}.")
        replay, records = Replay(store, conversation_id, Tail()), []
        for entry in entries:
            replay.take(entry)
            records += parse_json(entry.body)
        if replay.tail.position < tail.position:
            raise replay.damaged("is missing")
        export = {"format": FORMAT_VERSION, "conversation_id": conversation_id, "records": records}
        if (state := (await self._ports.states.read(conversation_id)).body) is not None:
            try:
                export["state"] = parse_json(state)
            except ValueError as reason:
                raise StorageError(
                    f"The state of conversation {conversation_id!r} is damaged: {reason}"
                ) from None
        started = dict.fromkeys(r["run_id"] for r in records if r["kind"] == "subagent_started")
        below = [
            await self.export_conversation(child.run.conversation_id)
            for run_id in started
            if (child := await self._ports.ledger.snapshot(run_id))
        ]
        return export | {"subagents": below} if below else export

    async def delete_conversation(
        self, conversation_id: str, *, even_if_paused: bool = False
    ) -> bool:
        """Remove a conversation, its runs and their subagents, and say whether there was one.

        Raises `ConversationBusyError` if a run is unsettled: cancel that first. A paused run
        whose log is damaged cannot be cancelled, and goes only with `even_if_paused`.
        """
        if not is_id(conversation_id):
            return False
        for last in await self._ports.ledger.scan(None, conversation_id=conversation_id, limit=1):
            if parent := last.run.parent_run_id:  # Which would run the subagent afresh.
                raise ConfigError(
                    f"Conversation {conversation_id!r} is that of a subagent of run {parent!r}. "
                    "Delete the conversation of the run at the top."
                )
        return await self._ports.store.delete(conversation_id, even_if_paused)

    async def _amend(
        self, run_id: str, change: Callable[[Reopened], Awaitable[bool]]
    ) -> Snapshot | None:
        """Add to a run's log once it is paused. Gives the run instead if it does not pause."""
        deadline = anyio.current_time() + _PATIENCE_SECONDS
        while True:
            snapshot = await self._ports.find(run_id)
            if snapshot.run.status == "paused" and await change(await self._reopen(snapshot)):
                return None
            if snapshot.run.status not in ("paused", "running") or anyio.current_time() > deadline:
                return snapshot
            await anyio.sleep(_POLL_SECONDS)

    async def _reopen(self, snapshot: Snapshot) -> Reopened:
        return await reopen(StoredLog(self._ports), snapshot)


async def _cancel(paused: Reopened) -> bool:
    return await _wins_race(paused.cancel())


async def _wins_race(write: Awaitable[object]) -> bool:
    try:
        await write
    except ResumeError:  # Someone else wrote first.
        return False
    return True


def _next_cursor(found: Sequence[Snapshot | StoredAction], limit: int) -> int | None:
    """One more than `limit` was asked for, to tell whether another page follows."""
    return found[limit - 1].sequence if len(found) > limit else None
