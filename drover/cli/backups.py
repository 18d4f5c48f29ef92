"""`drover backup`, `restore`, `verify` and `rebuild`."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from drover import Audit, SqliteStorage

Db = Annotated[str, typer.Option(envvar="DROVER_DB", metavar="PATH", help="The SQLite file.")]


def backup(db: Db, to: Annotated[str, typer.Argument(help="A file that does not exist.")]) -> None:
    """Copy the database as it is at one moment. Hosts may go on running."""
    with _open(db) as storage:
        storage.backup(to)
    typer.echo(f"Backed up {db!r} to {to!r}.")


def restore(db: Db, backup: Annotated[str, typer.Argument(help="The file to restore.")]) -> None:
    """Verify a backup and put it in the database's place, keeping what was there."""
    with _open(db) as storage:
        done = storage.restore(backup)
    typer.echo(f"Restored {db!r} as generation {done.generation}. Restart its hosts.")
    if done.replaced:
        typer.echo(f"The data that it replaced is in {done.replaced!r}.")
    if done.unsettled:
        typer.echo(
            f"{done.unsettled:,} unsettled run(s) may have gone further since the backup. "
            "Each waits until an operator cancels it, or resumes it with accept_drift."
        )


def verify(db: Db) -> None:
    """Check a database or a backup: the file, every log, and the ledger against the logs."""
    with _open(db) as storage:
        _report(db, storage.verify())


def rebuild(db: Db) -> None:
    """Derive statuses, positions, quota counts and checkpoints from the logs again."""
    with _open(db) as storage:
        _report(db, storage.rebuild())


def _open(db: str) -> "SqliteStorage":
    from drover import ConfigError, SqliteStorage

    if "://" in db:  # It may hold a password, so it is not shown.
        raise ConfigError("This command needs the path of a SQLite file, not a URL.")
    return SqliteStorage(db)


def _report(db: str, audit: "Audit") -> None:
    from drover import StorageError

    for line in (*(f"Mended: {problem}" for problem in audit.mended), *audit.problems):
        typer.echo(line)
    if audit.problems:
        raise StorageError(f"{db!r} has {len(audit.problems):,} problem(s).")
    typer.echo(f"{db!r} is sound: {audit.conversations:,} conversation(s) checked.")
