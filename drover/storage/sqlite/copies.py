"""Copying a database while it is in use, and checking one."""

import contextlib
import os
import sqlite3
import tempfile
from collections.abc import Iterator

from drover.concurrency.inline import run_inline
from drover.storage.sql.upkeep import Audit, verify
from drover.storage.sqlite.connection import existing, is_damage, translated
from drover.storage.sqlite.transactions import Direct
from drover_effect import ConfigError, StorageError, printable

SIDE_FILES = ("-wal", "-shm", "-journal")
"""SQLite takes any file with such a name for a part of the database."""


def back_up(path: str, to: str, busy_timeout: float) -> None:
    with translated(to):
        _require_free(to)
        with staged_copy(path, to, busy_timeout) as copy:
            publish(copy, to)


@contextlib.contextmanager
def staged_copy(path: str, beside: str, busy_timeout: float) -> Iterator[str]:
    """The database as it was at one moment, in one private file that lasts for this block."""
    folder, name = os.path.split(beside)
    descriptor, copy = tempfile.mkstemp(".partial", f".{name[:64]}.", folder)
    os.close(descriptor)
    try:
        with contextlib.closing(sqlite3.connect(copy, isolation_level=None)) as target:
            with existing(path, busy_timeout) as source:
                source.execute("BEGIN")  # With a snapshot held, no writer can make it start over.
                source.execute("SELECT 1 FROM sqlite_master LIMIT 1").fetchall()
                with translated(beside):
                    source.backup(target)
            target.execute("PRAGMA journal_mode = DELETE").fetchall()
        yield copy
    finally:
        for end in ("", *SIDE_FILES):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(copy + end)


def publish(copy: str, name: str) -> None:
    """Give a finished copy its name, once it is on disk. Unlike a rename, a link never replaces."""
    _sync(copy)
    try:
        os.link(copy, name)
    except OSError:  # Or the file system has no links, as on many that backups go to.
        _require_free(name)
        os.rename(copy, name)
    _sync(os.path.dirname(name))


def check(path: str, busy_timeout: float) -> Audit:
    with existing(path, busy_timeout) as db:
        db.execute("BEGIN")
        if problems := file_problems(db):
            return Audit(0, problems, [])
        return run_inline(verify(Direct(db)))


def file_problems(db: sqlite3.Connection) -> list[str]:
    try:
        said = [text for (text,) in db.execute("PRAGMA integrity_check") if text != "ok"]
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
        said = [str(error)]
    lines = [line for text in said for line in text.splitlines() if not line.startswith("***")]
    return [f"the file is damaged: {printable(line)}" for line in lines]


def require_sound(path: str, problems: list[str], advice: str) -> None:
    if problems:
        more = f", and {len(problems) - 1:,} more" if len(problems) > 1 else ""
        raise StorageError(
            f"{path!r} fails verification: {problems[0]}{more}. Nothing was changed. {advice}"
        )


def _require_free(name: str) -> None:
    for taken in filter(os.path.lexists, (name + end for end in ("", *SIDE_FILES))):
        raise ConfigError(f"{taken!r} exists, and a backup overwrites nothing. Use another name.")


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
