"""`drover safety-stop`."""

from typing import Annotated

import typer

from drover.cli.database_options import Db, Schema


def safety_stop(
    db: Db,
    reason: Annotated[str | None, typer.Argument(help="Why all work must stop.")] = None,
    lift: Annotated[bool, typer.Option("--lift", help="Let work go on.")] = False,
    schema: Schema = None,
) -> None:
    """Stop all work on a database, lift the stop, or show it."""
    import anyio

    from drover.host.databases import open_existing
    from drover_effect import ConfigError, printable

    if reason is not None and (lift or not printable(reason) or len(reason) > 1000):
        raise ConfigError("Give either a reason, of 1 to 1,000 characters, or --lift.")
    with open_existing(db, schema=schema) as storage:
        if reason or lift:
            anyio.run(storage.ports.ledger.set_safety_stop, printable(reason) if reason else None)
        stop = anyio.run(storage.ports.ledger.deployment).safety_stop
    print("There is no safety stop." if stop is None else f"Stopped: {printable(stop)}")
