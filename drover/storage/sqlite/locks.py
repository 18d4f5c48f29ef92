"""Telling at once that a claim's process has died.

Each claim locks one byte of a file beside the database, at the offset of its token. The system
drops such locks when their process ends, and a forked or spawned child does not keep them.
"""

import os
import threading

from drover.concurrency.process import ProcessBound
from drover.storage.sqlite.byte_locks import EXCLUSIVE, SHARED, UNLOCKED, set_lock
from drover.storage.sqlite.connection import translated
from drover_effect import StorageError

_LEADER = 1 << 62  # Above every token.


class _LockFiles(ProcessBound):
    """One descriptor for each file, and a note of what it holds, since it cannot see its own."""

    def __init__(self) -> None:
        self.mutex = threading.Lock()
        self.open: dict[str, tuple[int, set[int]]] = {}
        super().__init__()

    def get(self, path: str) -> tuple[int, set[int]]:
        if path not in self.open:
            self.open[path] = os.open(path, os.O_CREAT | os.O_RDWR, 0o600), set()
        return self.open[path]

    def close_if_unused(self, path: str) -> None:
        if path in self.open and not self.open[path][1]:
            os.close(self.open.pop(path)[0])

    def after_fork(self, in_child: bool) -> None:
        if in_child:
            self.mutex = threading.Lock()
            while self.open:
                os.close(self.open.popitem()[1][0])


_files = _LockFiles()


class FileOwners:
    """The `Owners` of one database file."""

    def __init__(self, database: str) -> None:
        self._database = database
        self._path = f"{database}-owners"

    def hold(self, token: int) -> None:
        if not self._take(token):
            raise StorageError(f"Cannot use {self._database!r}: a claim's lock is taken.")

    def lead(self) -> bool:
        return self._take(_LEADER)

    def resign(self) -> None:
        self.drop(_LEADER)

    def _take(self, token: int) -> bool:
        with translated(self._database), _files.mutex:
            descriptor, held = _files.get(self._path)
            if token in held:
                return token != _LEADER
            try:
                set_lock(descriptor, EXCLUSIVE, token)
                held.add(token)
            except (BlockingIOError, PermissionError):
                return False
            finally:
                _files.close_if_unused(self._path)
            return True

    def drop(self, token: int) -> None:
        with _files.mutex:
            descriptor, held = _files.open.get(self._path, (-1, set()))
            if token in held:
                held.remove(token)
                set_lock(descriptor, UNLOCKED, token)
                _files.close_if_unused(self._path)

    def is_held(self, token: int) -> bool:
        with _files.mutex:
            descriptor, held = _files.get(self._path)
            if token in held:
                return True
            try:  # A shared lock, so that two who ask at once do not take each other for the owner.
                set_lock(descriptor, SHARED, token)
                set_lock(descriptor, UNLOCKED, token)
            except (BlockingIOError, PermissionError):
                return True
            finally:
                _files.close_if_unused(self._path)
            return False
