"""`drover runs` and `show`."""

from typing import Annotated, Any

import typer

from drover.cli.database_options import Schema
from drover.cli.shared_options import AsJson, Db, Host, RunId


def runs(
    status: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Such as paused. May be repeated.")
    ] = None,
    agent_id: Annotated[str | None, typer.Option("--agent", metavar="ID")] = None,
    conversation: Annotated[str | None, typer.Option(metavar="ID")] = None,
    limit: Annotated[int, typer.Option(min=1, max=1000, metavar="N")] = 20,
    cursor: Annotated[int | None, typer.Option(metavar="N", help="From the page before.")] = None,
    db: Db = None,
    host: Host = None,
    schema: Schema = None,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    from drover.cli.location import Location
    from drover.cli.reports import print_runs
    from drover.cli.terminal import Terminal

    statuses: Any = status or None  # Checked by whoever has the runs.
    with Location(db, host, schema).open() as stored:
        page = stored.list_runs(
            statuses, agent_id=agent_id, conversation_id=conversation, cursor=cursor, limit=limit
        )
    terminal = Terminal()
    if as_json:
        terminal.out.json(page)
    elif not page.runs:
        terminal.err.line("No runs were found.")
    else:
        print_runs(terminal.out, page.runs)
        if page.cursor is not None:
            terminal.err.line((f"For older runs, add --cursor {page.cursor}", "dim"))


def show(
    run_id: RunId,
    whole: Annotated[bool, typer.Option("--all", help="Every message, uncut.")] = False,
    db: Db = None,
    host: Host = None,
    schema: Schema = None,
    as_json: AsJson = False,
) -> None:
    """Show what a run did, what it cost and what it waits for."""
    from drover.cli.inner_calls import InnerCalls
    from drover.cli.location import Location
    from drover.cli.reports import plain_run, print_run
    from drover.cli.stored import read_whole
    from drover.cli.terminal import Terminal

    with Location(db, host, schema).open() as stored:
        run = read_whole(stored, run_id)
        inner = InnerCalls(stored, run)
        if as_json:
            Terminal().out.json(plain_run(run, inner))
        else:
            print_run(Terminal().out, run, inner, whole)
