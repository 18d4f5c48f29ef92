"""The options that name a database, for the verbs that work on one without a host."""

from typing import Annotated

import typer

DEFAULT_DB = "drover.db"
DB_HELP = "A SQLite file, or a postgresql:// URL."

Db = Annotated[str, typer.Option(envvar="DROVER_DB", metavar="PATH|URL", help=DB_HELP)]
Schema = Annotated[
    str | None,
    typer.Option(envvar="DROVER_DB_SCHEMA", help="On PostgreSQL, if it is not drover."),
]
