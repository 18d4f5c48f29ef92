"""The arguments and options that the verbs on runs share."""

import re
from typing import Annotated

import typer

from drover.cli.database_options import DB_HELP, DEFAULT_DB

_PLAIN = re.compile(r"[\w.-]+")


def _recent_runs(context: typer.Context, incomplete: str) -> list[str]:
    from drover.api.errors import ApiError
    from drover.cli.location import Location
    from drover_effect import DroverError

    try:
        with Location(*map(context.params.get, ("db", "host", "schema"))).open() as runs:
            found = [run.run_id for run in runs.list_runs().runs]
    except (DroverError, ApiError):
        return []
    # Some shells expand what they are offered.
    return [name for name in found if name.startswith(incomplete) and _PLAIN.fullmatch(name)]


RunId = Annotated[str, typer.Argument(metavar="RUN_ID", autocompletion=_recent_runs)]
Db = Annotated[
    str | None,
    typer.Option(
        envvar="DROVER_DB", metavar="PATH|URL", help=f"{DB_HELP} By default, {DEFAULT_DB}."
    ),
]
Host = Annotated[
    str | None,
    typer.Option(metavar="URL", help="A host, in place of a database. Set DROVER_API_TOKEN."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and ask nothing.")]
