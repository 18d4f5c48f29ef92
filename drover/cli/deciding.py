"""`drover approve`, `deny`, `resolve` and `cancel`."""

from typing import Annotated

import typer

from drover.cli.database_options import Schema
from drover.cli.shared_options import AsJson, Db, Host, RunId

CallIds = Annotated[
    list[str] | None,
    typer.Argument(metavar="[CALL_ID]...", help="By default, each is shown and asked about."),
]
Every = Annotated[bool, typer.Option("--all", help="Every call that waits, unseen.")]


def approve(
    run_id: RunId,
    call_ids: CallIds = None,
    every: Every = False,
    db: Db = None,
    host: Host = None,
    schema: Schema = None,
    as_json: AsJson = False,
) -> None:
    """Let calls that wait for approval run."""
    from drover.cli.location import Location
    from drover.cli.rulings import rule
    from drover_effect import Approve

    rule(Location(db, host, schema), run_id, "approval", Approve(), call_ids, every, as_json)


def deny(
    run_id: RunId,
    call_ids: CallIds = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="What the model is told.")] = "",
    every: Every = False,
    db: Db = None,
    host: Host = None,
    schema: Schema = None,
    as_json: AsJson = False,
) -> None:
    """Refuse calls that wait for approval."""
    from drover.cli.location import Location
    from drover.cli.rulings import rule
    from drover_effect import Deny

    rule(Location(db, host, schema), run_id, "approval", Deny(reason), call_ids, every, as_json)


def resolve(
    run_id: RunId,
    call_ids: CallIds = None,
    completed: Annotated[
        str | None, typer.Option(metavar="RESULT", help="It took effect. Text or JSON.")
    ] = None,
    failed: Annotated[str | None, typer.Option(metavar="REASON", help="It had no effect.")] = None,
    rerun: Annotated[bool, typer.Option("--rerun", help="Run it again.")] = False,
    every: Every = False,
    db: Db = None,
    host: Host = None,
    schema: Schema = None,
    as_json: AsJson = False,
) -> None:
    """Say what became of calls whose outcome is unknown."""
    from drover.cli.location import Location
    from drover.cli.prompts import value_of
    from drover.cli.rulings import rule
    from drover_effect import Completed, ConfigError, Decision, Failed, Rerun

    given: list[Decision] = [Rerun()] if rerun else []
    given += [] if completed is None else [Completed(value_of(completed))]
    given += [] if failed is None else [Failed(failed)]
    if len(given) != 1:
        raise ConfigError("Give one of --completed RESULT, --failed REASON and --rerun.")
    rule(Location(db, host, schema), run_id, "unknown_outcome", given[0], call_ids, every, as_json)


def cancel(
    run_id: RunId, db: Db = None, host: Host = None, schema: Schema = None, as_json: AsJson = False
) -> None:
    """Abort a run, whether it is queued, running or paused."""
    from drover.cli.location import Location
    from drover.cli.stored import abort
    from drover.cli.terminal import Terminal
    from drover_effect import ResumeError

    with Location(db, host, schema).open() as runs:
        run = abort(runs, run_id)
    if run.status not in ("cancelled", "running"):
        raise ResumeError(f"Run {run_id!r} had already ended, with the status {run.status}.")
    if as_json:
        Terminal().out.json(run)
    elif run.status == "cancelled":
        Terminal().out.line(f"Cancelled {run_id}.")
    else:
        Terminal().out.line(f"{run_id} has not stopped yet. The request stands.")
