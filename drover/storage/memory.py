"""Storage that lasts as long as the process."""

import sqlite3
import threading
import weakref
from typing import TypeVar

from drover.concurrency.inline import run_inline
from drover.concurrency.process import ProcessBound
from drover.storage.sql import sql_ports
from drover.storage.sql.database import Operation
from drover.storage.sql.owners import LocalOwners
from drover.storage.sqlite.connection import create_tables, translated
from drover.storage.sqlite.transactions import Direct
from drover.storage.storage import Storage

T = TypeVar("T")


class MemoryStorage(Storage):
    """Pause, resume and conversations within one process (class E). Good for tests."""

    def __init__(self) -> None:
        super().__init__(sql_ports(_MemoryDatabase(), LocalOwners()))

    def __repr__(self) -> str:
        return "MemoryStorage()"


class _MemoryDatabase(ProcessBound):
    """With no disk to wait for, operations run where they are called, one at a time."""

    rests_last = True

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self._db.close).atexit = False
        create_tables(self._db)
        super().__init__()

    async def write(self, operation: Operation[T]) -> T:
        with translated("MemoryStorage"), self._lock, self._db:
            self._db.execute("BEGIN")
            return run_inline(operation(Direct(self._db)))

    read = write

    def before_fork(self) -> None:
        self._lock.acquire()

    def after_fork(self, in_child: bool) -> None:
        self._lock.release()
