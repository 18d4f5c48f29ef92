"""Keeping a database's write-ahead log in place for as long as this process uses it.

SQLite shows that a file is in use with POSIX locks, which are easily lost (see `byte_locks`).
Another process then takes itself for the last user and deletes the log, and all that this one
commits afterwards goes to a file with no name. So the same bytes get locks that cannot be lost.
"""

import os
import sqlite3
import threading
from dataclasses import dataclass, field
from typing import Any

from drover.storage.sqlite.byte_locks import (
    BELONG_TO_DESCRIPTOR,
    EXCLUSIVE,
    SHARED,
    UNLOCKED,
    set_lock,
)

# From SQLite's file format: the database's "shared" range, and the index's "dead man switch".
_IN_USE = {"": (0x40000002, 510), "-shm": (128, 1)}


@dataclass(slots=True)
class _Pin:
    connections: int = 0
    descriptors: list[int] = field(default_factory=list)


_pins: dict[str, _Pin] = {}
_changing = threading.Lock()


def is_in_use(path: str) -> bool:
    """Whether any process has the database open, even if the file is beyond reading."""
    with _changing:
        if path in _pins:
            return True
        for suffix, (start, length) in _IN_USE.items():
            try:
                with open(path + suffix, "r+b") as file:
                    set_lock(file.fileno(), EXCLUSIVE, start, length)
            except BlockingIOError:
                return True
            except FileNotFoundError:
                pass
        return False


class PinnedConnection(sqlite3.Connection):
    """Closing a pin's descriptors costs SQLite its own locks, so only the last connection does."""

    def __init__(self, path: str, **options: Any) -> None:
        with _changing:
            super().__init__(path, **options)
            self._path: str | None = path
            _pins.setdefault(path, _Pin()).connections += 1

    def pin(self) -> None:
        """Call once the database is in WAL mode and has been read."""
        assert self._path
        with _changing:
            descriptors = _pins[self._path].descriptors
            if BELONG_TO_DESCRIPTOR and not descriptors:
                for suffix, (start, length) in _IN_USE.items():
                    descriptors.append(os.open(self._path + suffix, os.O_RDONLY))
                    set_lock(descriptors[-1], SHARED, start, length)

    def close(self) -> None:
        with _changing:
            path, self._path, descriptors = self._path, None, []
            if path:
                _pins[path].connections -= 1
                descriptors = [] if _pins[path].connections else _pins.pop(path).descriptors
            for descriptor in descriptors:  # Or SQLite would not fold the log into the file.
                set_lock(descriptor, UNLOCKED, 0, 0)
            try:
                super().close()
            finally:
                for descriptor in descriptors:
                    os.close(descriptor)
