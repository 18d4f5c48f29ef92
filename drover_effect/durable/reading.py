"""A stored run as an application sees it, with no spec at hand."""

import contextlib
from dataclasses import asdict, field, replace
from typing import Any

from drover_effect.domain.decisions import PendingCall
from drover_effect.domain.errors import RunError, StorageError
from drover_effect.domain.events import Event
from drover_effect.domain.frozen import frozen
from drover_effect.domain.log import Entry, Tail
from drover_effect.domain.messages import Message
from drover_effect.domain.records import CallDecided, Record, RunEnded, Verdict
from drover_effect.domain.submissions import RunSummary, Snapshot
from drover_effect.domain.text import parse_json
from drover_effect.domain.usage import Usage
from drover_effect.durable.ports import StoragePorts
from drover_effect.durable.reopening import read_children, recovery_of
from drover_effect.durable.replay import PAGE, Replay
from drover_effect.durable.stored_log import storage_faults
from drover_effect.engine.endings import aborted
from drover_effect.engine.projection import closing_events, project
from drover_effect.engine.state import RunState

_EVENTS_PER_ENTRY = 1 << 20
_LOOK_AGAIN_SECONDS = 2.0  # An owner that dies writes nothing to wait for.


@frozen
class StoredEvent:
    """An event, and its place in the log. Cursors grow, but not one at a time."""

    cursor: int
    event: Event


def cursor_before(position: int) -> int:
    """The cursor that the events of this entry, and all later ones, come after."""
    return position * _EVENTS_PER_ENTRY - 1


def position_at(cursor: int) -> int:
    """The entry that an event is of."""
    return cursor // _EVENTS_PER_ENTRY


@frozen
class Ruling:
    """A decision on a call, and who made it."""

    call_id: str
    tool_name: str
    verdict: Verdict
    by: str | None
    time: float


@frozen
class StoredRun(RunSummary):
    """A run in full. `output` is plain JSON, and `messages` are this run's only."""

    input: str
    meta: dict[str, Any]
    output: Any
    final_text: str
    error: RunError | None
    pending: list[PendingCall]
    turns: int
    usage: Usage
    decisions: list[Ruling]
    accepted_drift: list[str]
    messages: list[Message] = field(repr=False)
    events: list[StoredEvent] = field(repr=False)


class RunReader:
    """Folds one run's records as they are stored, and gives the events past a cursor."""

    def __init__(self, ports: StoragePorts, run_id: str, after: int = 0) -> None:
        self._ports = ports
        self._after = after
        self._state = RunState(run_id, forgets=False)
        self._replay: Replay | None = None
        self._snapshot: Snapshot | None = None
        self._decisions: list[Ruling] = []
        self._seen: int | None = None  # The conversation's log is known to reach so far.
        self._unread: list[StoredEvent] = []
        self.is_at_rest = False

    async def whole(self) -> StoredRun:
        """The run as it is now."""
        with storage_faults():
            events = await self._catch_up()
            if not self.is_at_rest:
                await read_children(self._ports, self._state)
        assert self._snapshot
        summary, state = self._snapshot.run, self._state
        end = state.end if state.end and self.is_at_rest else RunEnded("paused")
        end = aborted() if summary.status == "cancelled" and not state.start else end
        result = state.result(end)
        output = result.final_text if end.output is None else parse_json(end.output)
        return StoredRun(
            **asdict(summary),
            input=state.start.input if state.start else "",
            meta=state.start.meta if state.start else {},
            output=output if end.status == "success" else None,
            final_text=result.final_text,
            error=result.error,
            pending=result.pending,
            turns=result.turns,
            usage=result.usage,
            decisions=self._decisions,
            accepted_drift=state.accepted_drift,
            messages=result.messages,
            events=events,
        )

    async def so_far(self) -> list[StoredEvent]:
        """The further events that are stored by now."""
        with storage_faults():
            return await self._catch_up()

    async def more(self) -> list[StoredEvent]:
        """Wait for further events. There are none once the run has ended or paused.

        If this is cancelled or fails, the next call goes on from the same place.
        """
        with storage_faults():
            while not self.is_at_rest:
                entries = await self._await_entries()
                if events := self._while_running(entries) or await self._catch_up():
                    return events
        return []

    async def _await_entries(self) -> list[Entry]:
        """Those that follow what has been read, if the run has begun."""
        if not self._snapshot:
            return []
        store, conversation_id = self._ports.store, self._snapshot.run.conversation_id
        if self._replay:
            seen = self._replay.tail.position
            return await store.observe(conversation_id, seen, PAGE, _LOOK_AGAIN_SECONDS)
        if self._seen is not None:  # It is queued, and any entry may be its first.
            await store.observe(conversation_id, self._seen, 1, _LOOK_AGAIN_SECONDS)
        self._seen = (await store.tail(conversation_id) or Tail()).position
        return []

    def _while_running(self, entries: list[Entry]) -> list[StoredEvent]:
        """Until an attempt ends, each entry is this run's, and the ledger has nothing to add."""
        with contextlib.suppress(StorageError):  # Catching up meets it again, and says why.
            for entry in entries:
                if self._replay and self._state.clock is not None:
                    self._unread += self._events(entry.tail.position, self._replay.take(entry))
            if self._state.clock is not None:
                events, self._unread = self._unread, []
                return events
        return []

    async def _catch_up(self) -> list[StoredEvent]:
        snapshot = self._snapshot = await self._ports.find(self._state.run_id)
        if snapshot.first_position:
            try:
                await self._read_log(snapshot)
            except StorageError:
                await self._ports.find(self._state.run_id)  # A log deleted since is not damaged.
                raise
        at_rest = snapshot.run.status not in ("queued", "running")
        children = await read_children(self._ports, self._state) if at_rest else {}
        self.is_at_rest = at_rest
        events, self._unread = self._unread, []
        if self.is_at_rest and self._replay:
            # Whoever writes next begins with this very record, at this cursor.
            recovery = recovery_of(self._state, children, goes_on=False)
            events += self._events(self._replay.tail.position + 1, recovery)
        elif snapshot.run.status == "cancelled":  # It never began.
            events += self._events(1, [replace(aborted(), time=snapshot.run.updated_at)])
        return events

    async def _read_log(self, snapshot: Snapshot) -> None:
        replay = self._replay = self._replay or await Replay.of_run(self._ports.store, snapshot)
        while entries := await replay.page(snapshot.last_position or 0):
            for entry in entries:
                self._unread += self._events(entry.tail.position, replay.take(entry))

    def _events(self, position: int, records: list[Record]) -> list[StoredEvent]:
        state, events = self._state, list[Event]()
        for record in records:
            events += project(record, state)
            if isinstance(record, CallDecided):
                self._decisions.append(
                    Ruling(record.call_id, record.tool_name, record.verdict, record.by, record.time)
                )
            state.apply(record)
            if isinstance(record, RunEnded) and not record.goes_on:
                events += closing_events(state.result(record), record.time)
        first = position * _EVENTS_PER_ENTRY
        return [StoredEvent(n, event) for n, event in enumerate(events, first) if n > self._after]
