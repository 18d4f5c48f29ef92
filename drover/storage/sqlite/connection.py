"""Opening a drover database: making it if it is new, and refusing it if it is not ours."""

import contextlib
import os
import sqlite3
import stat
import threading
import time
from collections.abc import Iterator

from drover.storage.sql.schema import tables
from drover.storage.sqlite.pinning import PinnedConnection
from drover_effect import FORMAT_VERSION, StorageError, printable

APPLICATION_ID = 0x44525652  # "DRVR"

_ADVICE = {
    sqlite3.SQLITE_BUSY: "Another connection has kept it locked. Nothing confirmed is lost.",
    sqlite3.SQLITE_FULL: "Free some space. Nothing confirmed is lost.",
    sqlite3.SQLITE_IOERR: "The disk may be full or failing. Nothing confirmed is lost.",
    sqlite3.SQLITE_CORRUPT: "The file is damaged. Restore it from a backup.",
    sqlite3.SQLITE_NOTADB: "It is damaged, or another kind of file. Nothing was changed.",
    sqlite3.SQLITE_CANTOPEN: "Check that it is a file, in a folder that this user may write to.",
    sqlite3.SQLITE_READONLY: "Check that this user may write to it and to its folder.",
}

# Closing any descriptor of a file drops all of the process's locks on it, SQLite's included.
_creating = threading.Lock()


@contextlib.contextmanager
def translated(path: str) -> Iterator[None]:
    """SQLite's and the system's errors, as `StorageError`."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        advice = _ADVICE.get(_code(error), "")
        said = printable(getattr(error, "strerror", None) or str(error))
        raise StorageError(f"Cannot use {path!r}: {said}. {advice}".rstrip()) from error


def connect(path: str, busy_timeout: float) -> sqlite3.Connection:
    """A connection to a database of the present format. Safe when many create it at once."""
    with _creating, contextlib.suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    db = _open(path, busy_timeout)
    try:
        if is_empty := _is_empty(db, path):
            os.chmod(path, 0o600)
        _use_wal(db, busy_timeout)
        for pragma in ("synchronous = FULL", "fullfsync = ON", "secure_delete = ON"):
            db.execute(f"PRAGMA {pragma}")
        if is_empty:
            with db:
                db.execute("BEGIN IMMEDIATE")
                if _is_empty(db, path):
                    create_tables(db)
        db.execute("SELECT 1 FROM runs LIMIT 0").fetchall()
        db.pin()
    except BaseException:
        db.close()
        raise
    return db


@contextlib.contextmanager
def existing(path: str, busy_timeout: float) -> Iterator[sqlite3.Connection]:
    """Unlike `connect`, this makes nothing, and leaves a backup as the one file that it is."""
    with translated(path):
        if not os.path.exists(path):
            raise StorageError(f"There is no file {path!r}. Check the path.")
        with contextlib.closing(_open(path, busy_timeout)) as db:
            if _is_empty(db, path):
                raise StorageError(f"{path!r} is empty, and not a drover database.")
            if db.execute("PRAGMA journal_mode").fetchone() == ("wal",):
                db.pin()
            yield db


def is_damage(error: BaseException | None) -> bool:
    return _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _open(path: str, busy_timeout: float) -> PinnedConnection:
    found = os.stat(path)
    if not stat.S_ISREG(found.st_mode) or found.st_size == 1:  # SQLite takes one byte for none.
        raise StorageError(f"Cannot use {path!r}. {_ADVICE[sqlite3.SQLITE_NOTADB]}")
    return PinnedConnection(
        path, timeout=busy_timeout, isolation_level=None, check_same_thread=False
    )


def create_tables(db: sqlite3.Connection) -> None:
    for statement in tables(key="INTEGER PRIMARY KEY AUTOINCREMENT", number="INTEGER", blob="BLOB"):
        db.execute(statement)
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _is_empty(db: sqlite3.Connection, path: str) -> bool:
    """False for a drover database that this version can use. Any other is refused."""
    owner, version, objects = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) "
        "FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if not (owner or version or objects):
        return True
    if owner != APPLICATION_ID:
        raise StorageError(
            f"{path!r} is another program's database. Nothing was changed. "
            "Give drover a file of its own."
        )
    if version != FORMAT_VERSION:
        raise StorageError(
            f"{path!r} has format version {version}, and this drover reads {FORMAT_VERSION}. "
            "Nothing was changed. If it is newer, upgrade drover."
        )
    return False


def _use_wal(db: sqlite3.Connection, busy_timeout: float) -> None:
    # Changing the journal mode does not wait for a lock, as other statements do.
    deadline = time.monotonic() + busy_timeout
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.005)


def _code(error: BaseException | None) -> int:
    if isinstance(error, FileNotFoundError | NotADirectoryError | PermissionError):
        return sqlite3.SQLITE_CANTOPEN
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF
