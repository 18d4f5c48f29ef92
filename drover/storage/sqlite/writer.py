"""Group commit: one thread writes all that is waiting, in one transaction."""

import queue
import sqlite3
import threading
from typing import Any, TypeVar

from drover.concurrency.errands import Errands, Report
from drover.storage.sql.database import Operation
from drover.storage.sqlite.connection import connect
from drover.storage.sqlite.transactions import commit_together

T = TypeVar("T")

_Write = tuple[list[Operation[Any]], Report]


class Writer:
    """The thread starts, and the connection opens, whenever they are needed."""

    def __init__(self, path: str, busy_timeout: float) -> None:
        self._path = path
        self._busy_timeout = busy_timeout
        self._db: sqlite3.Connection | None = None
        self._using_db = threading.Lock()
        self._errands = Errands(self._submit)
        self._forget_thread()

    def _forget_thread(self) -> None:
        self._waiting: queue.SimpleQueue[_Write | None] = queue.SimpleQueue()
        self._serving = threading.Lock()  # Held for as long as there is a thread.

    async def run(self, operation: Operation[T]) -> T:
        outcome: T = await self._errands.run(operation)
        return outcome

    def _submit(self, operations: list[Operation[Any]], report: Report) -> None:
        self.start()  # If it cannot start, nothing must be left waiting.
        self._waiting.put((operations, report))
        self.start()  # It may just have retired.

    def start(self) -> None:
        if self._serving.acquire(blocking=False):
            try:
                threading.Thread(target=self._serve, name="drover-sqlite", daemon=True).start()
            except RuntimeError:
                self._serving.release()
                raise

    def retire(self) -> None:
        """Have the thread close the connection and end, after what is waiting."""
        if self._serving.locked():
            self._waiting.put(None)

    def shut(self) -> None:
        """Close the connection, and keep it closed until `unshut`."""
        self._using_db.acquire()
        self._disconnect()

    def unshut(self, in_child: bool) -> None:
        if in_child:
            self._forget_thread()
        self._using_db.release()

    def _serve(self) -> None:
        while True:
            while self._serve_one_group():
                pass
            with self._using_db:
                self._disconnect()
            self._serving.release()
            if self._waiting.empty() or not self._serving.acquire(blocking=False):
                return

    def _serve_one_group(self) -> bool:
        group = [self._waiting.get()]
        while not self._waiting.empty():
            group.append(self._waiting.get())
        if writes := [write for write in group if write]:
            outcomes = iter(self._commit([job for jobs, _ in writes for job in jobs]))
            for jobs, report in writes:
                report([next(outcomes) for _ in jobs])
        return len(writes) == len(group)

    def _commit(self, operations: list[Operation[Any]]) -> list[Any]:
        with self._using_db:
            try:
                self._db = self._db or connect(self._path, self._busy_timeout)
                return commit_together(self._db, operations)
            except Exception as error:
                return [error] * len(operations)

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
            self._db = None
