"""The list of verbs."""

import typer

from drover.cli.backups import backup, rebuild, restore, verify
from drover.cli.bundle import bundle
from drover.cli.deciding import approve, cancel, deny, resolve
from drover.cli.reading import runs, show
from drover.cli.running import chat, resume, run
from drover.cli.safety_stop import safety_stop
from drover.cli.serve import serve
from drover.cli.ui import ui

app = typer.Typer(
    invoke_without_command=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def drover(context: typer.Context) -> None:
    """Run tool-using LLM agents that can be paused, killed and resumed."""
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


app.command()(run)
app.command()(chat)
app.command()(resume)
app.command()(runs)
app.command()(show)
app.command()(approve)
app.command()(deny)
app.command()(resolve)
app.command()(cancel)
app.command()(ui)
app.command()(serve)
app.command()(bundle)
app.command()(safety_stop)
app.command()(backup)
app.command()(restore)
app.command()(verify)
app.command()(rebuild)
