"""`SqliteStorage`."""

import _thread
import contextlib
import os
import weakref
from typing import TypeVar

from drover.concurrency import bridge
from drover.concurrency.process import ProcessBound
from drover.storage.sql import sql_ports
from drover.storage.sql.database import Operation
from drover.storage.sql.upkeep import Audit, Restored, rebuild
from drover.storage.sqlite.connection import existing, translated
from drover.storage.sqlite.copies import back_up, check, file_problems, require_sound
from drover.storage.sqlite.locks import FileOwners
from drover.storage.sqlite.reader import Reader
from drover.storage.sqlite.restoring import restore
from drover.storage.sqlite.writer import Writer
from drover.storage.storage import Attempt, Storage
from drover_effect import ConfigError, StoredLog

T = TypeVar("T")

_LONGEST_WAIT = 86_400  # SQLite counts milliseconds in 32 bits.


class SqliteStorage(Storage):
    """Runs in a file on a local disk, which any number of processes may share (class P).

    The file is made on first use, and only its owner can read it.

    Args:
        path: The file. Its folder must exist.
        busy_timeout: Seconds to wait while another connection has the file locked.
    """

    def __init__(self, path: str | os.PathLike[str], *, busy_timeout: float = 10.0) -> None:
        if not _is_file_name(path):
            raise ConfigError(
                f"SqliteStorage needs a file, not {path!r:.100}. "
                "To keep runs in memory: MemoryStorage()."
            )
        if not (isinstance(busy_timeout, int | float) and 0 <= busy_timeout <= _LONGEST_WAIT):
            raise ConfigError(
                f"busy_timeout must be 0 to {_LONGEST_WAIT:,} seconds, not {busy_timeout!r:.100}."
            )
        self.path = _resolved(path)
        self._busy_timeout = busy_timeout
        self.files = tuple(self.path + end for end in ("", "-wal", "-shm", "-journal", "-owners"))
        self._file = _File(self.path, busy_timeout)
        owners = FileOwners(self.path)
        # The ports may outlive this object. `owners` lasts exactly as long as they do.
        weakref.finalize(owners, _let_go, self._file).atexit = False
        super().__init__(sql_ports(self._file, owners))

    def attach(self, attempt: Attempt) -> StoredLog:
        self._file.writer.start()  # Python 3.12 starts no thread once the program is exiting.
        return super().attach(attempt)

    def close(self) -> None:
        self._file.close()

    def backup(self, to: str | os.PathLike[str]) -> None:
        """Copy the storage, as it is at one moment, to a new private file. Runs may go on."""
        if (name := _resolved(to)) in self.files:
            raise ConfigError(f"{name!r} is one of the storage's own files. Use another name.")
        back_up(self.path, name, self._busy_timeout)

    def restore(self, backup: str | os.PathLike[str]) -> Restored:
        """Verify a backup, and put it in this file's place. What was there is kept beside it.

        This begins a new generation: every claim is void, hosts from before it can write no more,
        and each unsettled run goes on only with `accept_drift`.
        """
        self.close()
        return restore(self.path, _resolved(backup), self._busy_timeout)

    def verify(self) -> Audit:
        """Check the file, every log, and the ledger against the logs. Changes nothing."""
        return check(self.path, self._busy_timeout)

    def rebuild(self) -> Audit:
        """Derive statuses, positions, quota counts and checkpoints from the logs again.

        Runs may go on. A conversation whose log is damaged is reported, and left as it is.
        """
        with existing(self.path, self._busy_timeout) as db:
            require_sound(self.path, file_problems(db), "Restore it from a backup.")
        return bridge.submit(rebuild(self._file)).result()

    def __repr__(self) -> str:
        return f"SqliteStorage({self.path!r})"


def _is_file_name(path: object) -> bool:
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    return isinstance(name, str) and name not in ("", ":memory:") and "\0" not in name


def _resolved(path: str | os.PathLike[str]) -> str:
    if not _is_file_name(path):
        raise ConfigError(f"A backup is a file, and {path!r:.100} names none.")
    return os.path.realpath(os.path.expanduser(path))


class _File(ProcessBound):
    """The file as a `Database`. SQLite forbids carrying an open connection across a fork."""

    def __init__(self, path: str, busy_timeout: float) -> None:
        self._path = path
        self.writer = Writer(path, busy_timeout)
        self._reader = Reader(path, busy_timeout)
        super().__init__()

    async def write(self, operation: Operation[T]) -> T:
        with translated(self._path):
            return await self.writer.run(operation)

    async def read(self, operation: Operation[T]) -> T:
        with translated(self._path):
            return await bridge.call(operation(self._reader))

    def before_fork(self) -> None:
        self._reader.shut()
        self.writer.shut()

    def after_fork(self, in_child: bool) -> None:
        self.writer.unshut(in_child)
        self._reader.unshut(in_child)

    def close(self) -> None:
        """The last connection to close folds the write-ahead log into the file."""
        self.before_fork()
        self.after_fork(in_child=False)
        self.writer.retire()

    at_exit = close


def _let_go(file: _File) -> None:
    """The garbage collector may call this anywhere, so it takes no lock, as `Thread` would.

    The thread keeps `file` alive until it is closed, so that a fork or an exit waits for that.
    """
    with contextlib.suppress(RuntimeError):  # The program is exiting.
        _thread.start_new_thread(file.close, ())
