"""Putting a backup in a database's place, as a new generation."""

import contextlib
import os
import sqlite3

from drover.concurrency.inline import run_inline
from drover.storage.sql.deployment import read_deployment
from drover.storage.sql.generations import begin_generation
from drover.storage.sql.upkeep import Restored
from drover.storage.sqlite.connection import connect, existing, is_damage, translated
from drover.storage.sqlite.copies import (
    SIDE_FILES,
    back_up,
    check,
    publish,
    require_sound,
    staged_copy,
)
from drover.storage.sqlite.pinning import is_in_use
from drover.storage.sqlite.transactions import Direct
from drover_effect import ConfigError, Deployment, StorageError


def restore(path: str, backup: str, busy_timeout: float) -> Restored:
    if backup == path:
        raise ConfigError(f"{path!r} cannot be restored from itself. Give the backup's path.")
    # The copy is what gets checked and changed, so the old tokens are never valid at `path`.
    with translated(path), staged_copy(backup, path, busy_timeout) as copy:
        require_sound(backup, check(copy, busy_timeout).problems, "Use another backup.")
        before = _deployment_at(path, busy_timeout)
        with existing(copy, busy_timeout) as db, db:
            db.execute("BEGIN")
            generation, unsettled = run_inline(begin_generation(Direct(db), before))
        aside = f"{path}.before-{generation}"
        if before:
            _overwrite(path, copy, before, aside, busy_timeout)
        else:
            _move_aside(path, aside)
            publish(copy, path)
    return Restored(generation, unsettled, aside if os.path.exists(aside) else None)


def _deployment_at(path: str, busy_timeout: float) -> Deployment | None:
    """`None` if there is nothing that drover can open. Another program's database is refused."""
    if not os.path.exists(path) or (os.path.isfile(path) and os.path.getsize(path) <= 1):
        return None
    try:
        with existing(path, busy_timeout) as db:
            tables = "SELECT 1 FROM sqlite_master WHERE name IN ('runs', 'deployment')"
            if len(db.execute(tables).fetchall()) != 2:
                return None
            if db.execute("SELECT count(*) FROM deployment").fetchone() != (1,):
                return None
            return run_inline(read_deployment(Direct(db)))
    except StorageError as error:
        if is_damage(error.__cause__):
            return None
        raise


def _overwrite(path: str, copy: str, before: Deployment, aside: str, busy_timeout: float) -> None:
    """In one transaction on the same file, so that whoever has it open sees the new generation."""

    def keep_old_data(status: int, left: int, pages: int) -> None:
        """From its first page on the copy holds the write lock, so no commit can be missed."""
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):  # Or Python would wait for ever.
            raise StorageError(f"Another connection has kept {path!r} locked. Nothing was changed.")
        if left == pages - 1:
            if _deployment_at(path, busy_timeout) != before:
                raise StorageError(
                    f"The deployment in {path!r} changed just now. Nothing was restored. Try again."
                )
            back_up(path, aside, busy_timeout)

    with (
        contextlib.closing(sqlite3.connect(copy)) as source,
        contextlib.closing(connect(path, busy_timeout)) as target,
    ):
        source.backup(target, pages=1, progress=keep_old_data)


def _move_aside(path: str, aside: str) -> None:
    if is_in_use(path):
        raise StorageError(
            f"{path!r} is damaged or missing, and a process still has it open. "
            "Nothing was changed. Stop that process first."
        )
    for end in (*SIDE_FILES, ""):  # A log left under the old name would damage the new file.
        with contextlib.suppress(FileNotFoundError):
            os.rename(path + end, aside + end)
