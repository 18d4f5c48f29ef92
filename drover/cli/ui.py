"""`drover ui`."""

from typing import Annotated

import typer

from drover.cli.database_options import DEFAULT_DB, Db, Schema


def ui(
    db: Db = DEFAULT_DB,
    port: Annotated[int, typer.Option(min=0, max=65535, help="By default, any free one.")] = 0,
    schema: Schema = None,
) -> None:
    """Inspect a database's runs in a browser, and answer those that wait. It runs no agent."""
    from drover.cli.stored import user_name
    from drover.host.databases import open_existing
    from drover.host.inspecting import inspect

    def announce(link: str) -> None:
        typer.echo(link)
        typer.echo("Open this link, and keep it to yourself. Ctrl-C stops the inspector.", err=True)

    with open_existing(db, schema=schema) as storage:
        inspect(storage, port, user_name(), announce)
