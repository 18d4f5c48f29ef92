"""Where the loop writes down what happened."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import Protocol

import anyio

from drover_effect.domain.errors import DroverError, StorageError
from drover_effect.domain.events import AssistantDelta, Event, ThinkingDelta, ToolCallEnd
from drover_effect.domain.records import Record
from drover_effect.domain.text import well_formed
from drover_effect.engine.projection import project
from drover_effect.engine.state import RunState


class Log(Protocol):
    """A run's place in storage."""

    async def write(self, records: Sequence[Record]) -> None:
        """Store all of these or none. Raise a `DroverError` unless the store confirms it."""


class Journal:
    """Folds each record into the state at once, and publishes its events once it is stored.

    Records wait for `commit`, so that those between two effects share one write.
    """

    def __init__(self, state: RunState, publish: Callable[[Event], None], log: Log | None) -> None:
        self.state = state
        self.is_stored = log is not None
        self.failure: DroverError | None = None
        self._publish = publish
        self._log = log
        self._records: list[Record] = []
        self._events: list[Event] = []
        self._is_writing = False
        self._written: anyio.Event | None = None

    def add(self, record: Record, exception: BaseException | None = None) -> None:
        """`exception` is for the live event of a call that raised it."""
        events = project(record, self.state)
        if exception is not None and isinstance(events[0], ToolCallEnd):
            events[0] = dataclasses.replace(events[0], exception=exception)
        self.state.apply(record)
        if self._log:
            self._records.append(record)
            self._events += events
        else:
            for event in events:
                self._publish(event)

    def show_to(self, observer: Callable[[Event], None]) -> None:
        publish = self._publish

        def both(event: Event) -> None:
            publish(event)
            observer(event)

        self._publish = both

    def carry(self, records: list[Record]) -> None:
        """Write these too. They are in the state already, and are no news to readers."""
        self._records += records

    async def commit(self) -> None:
        """Return once all that was added is stored. After one failure, nothing more is written."""
        while self._is_writing:  # A parallel call is. A lock would cost lone writes too.
            self._written = self._written or anyio.Event()
            await self._written.wait()
        if self.failure:
            raise self.failure
        records, events = self._records, self._events
        if not (records and self._log):
            return
        self._records, self._events, self._is_writing = [], [], True
        try:
            await self._log.write(records)
        except DroverError as error:
            self.failure = error
            raise
        except BaseException:  # Cancelled, so these records may or may not be in the log.
            self.failure = StorageError("A write was interrupted. Resume the run.")
            raise
        finally:
            written, self._written, self._is_writing = self._written, None, False
            if written:
                written.set()
        for event in events:
            self._publish(event)

    def text(self, piece: str) -> None:
        self._publish(
            AssistantDelta(well_formed(piece), run_id=self.state.run_id, time=time.time())
        )

    def thinking(self, piece: str) -> None:
        self._publish(ThinkingDelta(well_formed(piece), run_id=self.state.run_id, time=time.time()))
