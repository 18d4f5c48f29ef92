"""`drover run`, `chat` and `resume`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from drover.cli.database_options import Schema
from drover.cli.shared_options import AsJson, Db, Host, RunId

if TYPE_CHECKING:
    from drover.cli.location import Location
    from drover.cli.stored import Runs
    from drover.cli.watching import Watcher

_AGENT_HELP = "module:name or file.py:name, of a spec or a registry."

Agent = Annotated[
    str, typer.Argument(metavar="AGENT", help=f"{_AGENT_HELP} With --host, an agent's id.")
]
AgentId = Annotated[str | None, typer.Option("--agent", metavar="ID", help="One of a registry.")]
Conversation = Annotated[
    str | None, typer.Option(metavar="ID", help="A conversation to begin or carry on.")
]


def run(
    agent: Agent,
    text: Annotated[
        str | None, typer.Argument(metavar="[INPUT]", help="Text or JSON. By default, stdin.")
    ] = None,
    agent_id: AgentId = None,
    conversation: Conversation = None,
    run_id: Annotated[str | None, typer.Option(metavar="ID", help="By default, random.")] = None,
    db: Db = None,
    host: Host = None,
    schema: Schema = None,
    as_json: AsJson = False,
) -> None:
    """Run an agent, and show what it does. Ctrl-C pauses it."""
    from drover.cli.inputs import input_from
    from drover.cli.location import Location
    from drover.cli.watching import EXIT_CODES

    location, text = Location(db, host, schema), input_from(text)
    with (
        location.open(create=True) as runs,
        _watcher(location, runs, agent, agent_id, as_json) as watcher,
    ):
        result = watcher.start(text, run_id, conversation)
    sys.exit(EXIT_CODES[result.status])


def chat(
    agent: Agent,
    agent_id: AgentId = None,
    conversation: Conversation = None,
    db: Db = None,
    host: Host = None,
    schema: Schema = None,
    as_json: AsJson = False,
) -> None:
    """Talk with an agent, a run for each line. Ctrl-D leaves."""
    from drover.cli.inputs import messages_from
    from drover.cli.location import Location
    from drover.cli.watching import EXIT_CODES
    from drover_effect import mint

    location, code = Location(db, host, schema), None
    conversation = mint("conversation") if conversation is None else conversation
    with (
        location.open(create=True) as runs,
        _watcher(location, runs, agent, agent_id, as_json) as watcher,
    ):
        watcher.runner.require_agent()  # Before anything has been typed.
        terminal = watcher.terminal
        for text in messages_from(terminal):
            status = watcher.start(text, None, conversation).status
            code = EXIT_CODES[status]
            # A paused run holds its conversation, and a script cannot react to a failure.
            if status == "paused" or (code and not terminal.is_attended):
                break
    if code is not None:
        command = location.command("chat", agent, agent=agent_id, conversation=conversation)
        terminal.err.line("To chat on: ", (command, "bold"))
    sys.exit(code)


def resume(
    run_id: RunId,
    agent: Annotated[
        str | None, typer.Argument(metavar="[AGENT]", help=f"{_AGENT_HELP} Not for a host's run.")
    ] = None,
    accept_drift: Annotated[
        bool, typer.Option("--accept-drift", help="Go on though the agent has changed.")
    ] = False,
    db: Db = None,
    host: Host = None,
    schema: Schema = None,
    as_json: AsJson = False,
) -> None:
    """Carry on a paused run, or one whose process died."""
    from drover.cli.location import Location
    from drover.cli.stored import is_hosted
    from drover.cli.watching import EXIT_CODES
    from drover.storage.storage import Storage
    from drover_effect import ConfigError

    location = Location(db, host, schema)
    with location.open() as runs:
        before = runs.get_run(run_id)
        if isinstance(runs, Storage) and is_hosted(runs, run_id):
            raise ConfigError(f"Run {run_id!r} is a host's: resume it with --host URL.")
        if host is None and agent is None:
            raise ConfigError(f"Name its agent: {location.command('resume', run_id, 'AGENT')}")
        with _watcher(location, runs, agent or before.agent_id, None, as_json) as watcher:
            result = watcher.resume(before, accept_drift)
    sys.exit(EXIT_CODES[result.status])


@contextmanager
def _watcher(
    location: "Location", runs: "Runs", agent: str, agent_id: str | None, as_json: bool
) -> Iterator["Watcher"]:
    from drover.cli.runners import runner_on
    from drover.cli.terminal import Terminal
    from drover.cli.watching import Watcher

    terminal = Terminal()
    with runner_on(runs, agent, agent_id, terminal) as runner:
        yield Watcher(runner, terminal, location, agent, as_json)
