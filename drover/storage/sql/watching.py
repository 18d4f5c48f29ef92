"""Waiting for a log to grow, at the cost of one query however many wait."""

import contextlib
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import anyio

from drover.concurrency.notifier import Notifier
from drover.storage.sql.database import Database, rows_for
from drover_effect import Entry

_POLL_SECONDS = 0.1


@dataclass(eq=False, slots=True)
class Watch:
    conversation_id: str
    after: int
    has_grown: bool = False
    entry: Entry | None = None  # The next one, if this process wrote it.
    changed: Notifier = field(default_factory=Notifier)


class Watches:
    """This process's appends are announced. For those of others, the oldest watch polls for all."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._all: dict[Watch, None] = {}
        self._by_conversation: dict[str, set[Watch]] = {}
        self._changing = threading.Lock()
        self._next_poll = 0.0

    @contextlib.contextmanager
    def watching(self, conversation_id: str, after: int) -> Iterator[Watch]:
        watch = Watch(conversation_id, after)
        with self._changing:
            self._all[watch] = None
            self._by_conversation.setdefault(conversation_id, set()).add(watch)
        try:
            yield watch
        finally:
            with self._changing:
                del self._all[watch]
                self._by_conversation[conversation_id].remove(watch)
                if not self._by_conversation[conversation_id]:
                    del self._by_conversation[conversation_id]
            if heir := self._oldest():
                heir.changed.notify()

    async def until_grown(self, watch: Watch) -> None:
        await watch.changed.wait(lambda: watch.has_grown or self._oldest() is watch)
        while not watch.has_grown:
            # Watches may come and go faster than this, so the time of the next poll outlasts each.
            with anyio.move_on_after(self._next_poll - time.monotonic()):
                await watch.changed.wait(lambda: watch.has_grown)
            if not watch.has_grown:
                await self._poll()

    def announce(self, conversation_id: str, position: int, entry: Entry | None = None) -> None:
        """That log reaches so far. Giving the entry there spares each watcher a query."""
        for watch in tuple(self._by_conversation.get(conversation_id, ())):
            if entry and position == watch.after + 1:
                watch.entry = entry
            if position > watch.after:
                watch.has_grown = True
                watch.changed.notify()

    def _oldest(self) -> Watch | None:
        with self._changing:
            return next(iter(self._all), None)

    async def _poll(self) -> None:
        self._next_poll = time.monotonic() + _POLL_SECONDS
        ids = list(self._by_conversation)
        query = "SELECT conversation_id, position FROM conversations WHERE conversation_id IN"
        for row in await self._database.read(lambda sql: rows_for(sql, query, ids)):
            self.announce(*row)
