"""The list of verbs."""

import typer

from drover.cli.backups import backup, rebuild, restore, verify
from drover.cli.bundle import bundle
from drover.cli.safety_stop import safety_stop
from drover.cli.serve import serve

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def drover() -> None:
    """Run tool-using LLM agents that can be paused, killed and resumed."""


app.command()(serve)
app.command()(bundle)
app.command()(safety_stop)
app.command()(backup)
app.command()(restore)
app.command()(verify)
app.command()(rebuild)
