"""`drover backup`, `restore`, `verify` and `rebuild`."""

from typing import TYPE_CHECKING, Annotated

import typer

from drover.cli.database_options import Db, Schema

if TYPE_CHECKING:
    from drover import Audit, PostgresStorage, Restored, SqliteStorage


def backup(db: Db, to: Annotated[str, typer.Argument(help="A file that does not exist.")]) -> None:
    """Copy a SQLite database as it is at one moment. Hosts may go on running."""
    from drover import ConfigError, SqliteStorage

    with _open(db, None) as storage:
        if not isinstance(storage, SqliteStorage):
            raise ConfigError("Back up PostgreSQL with pg_dump --format=custom --schema=drover.")
        storage.backup(to)
    typer.echo(f"Backed up {db!r} to {to!r}.")


def restore(
    db: Db,
    backup: Annotated[str | None, typer.Argument(help="On SQLite, the file to restore.")] = None,
    schema: Schema = None,
) -> None:
    """Verify a backup, and make it the database's next generation.

    On SQLite, it takes the database's place, and what was there is kept. On PostgreSQL, run this
    on the database that pg_restore has filled, before any host reaches it.
    """
    with _open(db, schema) as storage:
        done = _restore(storage, db, backup)
    typer.echo(
        f"Restored {_shown(storage, db)} as generation {done.generation}. Restart its hosts."
    )
    if done.replaced:
        typer.echo(f"The data that it replaced is in {done.replaced!r}.")
    if done.unsettled:
        typer.echo(
            f"{done.unsettled:,} unsettled run(s) may have gone further since the backup. "
            "Each waits until an operator cancels it, or resumes it with accept_drift."
        )


def verify(db: Db, schema: Schema = None) -> None:
    """Check a database or a backup: every log, and the ledger against the logs."""
    with _open(db, schema) as storage:
        _report(_shown(storage, db), storage.verify())


def rebuild(db: Db, schema: Schema = None) -> None:
    """Derive statuses, positions, quota counts and checkpoints from the logs again."""
    with _open(db, schema) as storage:
        _report(_shown(storage, db), storage.rebuild())


def _open(db: str, schema: str | None) -> "SqliteStorage | PostgresStorage":
    from drover.host.databases import open_storage

    return open_storage(db, schema=schema)


def _restore(storage: "SqliteStorage | PostgresStorage", db: str, backup: str | None) -> "Restored":
    from drover import ConfigError, SqliteStorage

    if isinstance(storage, SqliteStorage):
        if backup is None:
            raise ConfigError("Name the backup to restore: drover restore --db runs.db copy.db")
        return storage.restore(backup)
    if backup is not None:
        raise ConfigError(
            "Load the file into a new database with pg_restore. "
            "Then run this on that database, with no file."
        )
    _report(_shown(storage, db), storage.verify())
    return storage.begin_generation()


def _shown(storage: "SqliteStorage | PostgresStorage", db: str) -> str:
    """A URL may hold a password, which the storage's repr leaves out."""
    return repr(db if storage.files else storage)


def _report(name: str, audit: "Audit") -> None:
    from drover import StorageError

    for line in (*(f"Mended: {problem}" for problem in audit.mended), *audit.problems):
        typer.echo(line)
    if audit.problems:
        raise StorageError(f"{name} has {len(audit.problems):,} problem(s).")
    typer.echo(f"{name} is sound: {audit.conversations:,} conversation(s) checked.")
