"""`drover safety-stop`."""

from typing import Annotated

import typer


def safety_stop(
    db: Annotated[str, typer.Option(envvar="DROVER_DB", metavar="PATH", help="The SQLite file.")],
    reason: Annotated[str | None, typer.Argument(help="Why all work must stop.")] = None,
    lift: Annotated[bool, typer.Option("--lift", help="Let work go on.")] = False,
) -> None:
    """Stop all work on a database, lift the stop, or show it."""
    import os

    import anyio

    from drover.host.databases import open_storage
    from drover_effect import ConfigError, printable

    if reason is not None and (lift or not printable(reason) or len(reason) > 1000):
        raise ConfigError("Give either a reason, of 1 to 1,000 characters, or --lift.")
    with open_storage(db) as storage:
        # Stopping a new, empty database would look like success.
        if storage.files and not os.path.isfile(storage.files[0]):
            raise ConfigError(f"There is no database at {storage.files[0]!r}.")
        if reason or lift:
            anyio.run(storage.ports.ledger.set_safety_stop, printable(reason) if reason else None)
        stop = anyio.run(storage.ports.ledger.deployment).safety_stop
    print("There is no safety stop." if stop is None else f"Stopped: {printable(stop)}")
