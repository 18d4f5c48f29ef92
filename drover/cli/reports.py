"""Stored runs, laid out for reading."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any

from rich.cells import cell_len, set_cell_size

from drover.api.shapes import RunListing, RunView
from drover.cli import wording
from drover.cli.inner_calls import InnerCalls, InnerStep
from drover.cli.terminal import Screen
from drover_effect import Message, RunSummary, StoredRun

_LAST_MESSAGES = 40


def print_runs(screen: Screen, runs: Sequence[RunSummary | RunListing]) -> None:
    """A line for each, however narrow the terminal, so that an id can be copied whole."""
    width = max(len("RUN"), *(cell_len(run.run_id) for run in runs))
    screen.line((f"{'RUN':{width}}  {'STATUS':9}  {'STARTED':19}  AGENT", "bold"))
    for run in runs:
        screen.line(
            f"{set_cell_size(run.run_id, width)}  ",
            wording.status(run.status, 9),
            (f"  {_when(run.created_at)}  ", "dim"),
            run.agent_id,
        )


def print_run(screen: Screen, run: StoredRun | RunView, inner: InnerCalls, whole: bool) -> None:
    screen.line((run.run_id, "bold"), f"  {run.agent_id}")
    screen.line((f"Started {_when(run.created_at)} in {run.conversation_id}\n", "dim"))
    messages = run.messages or []
    if not whole and (left_out := len(messages) - 1 - _LAST_MESSAGES) > 0:
        _print_message(screen, messages[0], inner, whole)
        screen.line((f"… {left_out:,} more messages, which --all shows", "yellow"))
        messages = messages[-_LAST_MESSAGES:]
    for message in messages:
        _print_message(screen, message, inner, whole)
    screen.line()
    for ruling in run.decisions if whole else run.decisions[-_LAST_MESSAGES:]:
        by = f", by {ruling.by}" if ruling.by else ""
        name = wording.brief(ruling.tool_name)
        screen.line((f"{_when(ruling.time)}  ", "dim"), f"{ruling.verdict} {name}{by}")
    for change in run.accepted_drift:
        screen.line(f"Accepted drift: {change}")
    for call in run.pending:
        screen.line(*wording.pending(call))
    if run.error and run.status != "cancelled":
        screen.line(*wording.failure(run.error))
    screen.line(wording.status(run.status), (f"  {wording.totals(run.turns, run.usage)}", "dim"))


def plain_run(run: StoredRun | RunView, inner: InnerCalls) -> dict[str, Any]:
    """The fields that a database and a host both give."""
    shared = {field.name for field in dataclasses.fields(StoredRun)}
    names = [field.name for field in dataclasses.fields(RunView) if field.name in shared]
    replies = [message for message in run.messages or [] if message.role == "assistant"]
    steps = {
        call.call_id: list(inner.beneath(call.call_id)) for reply in replies for call in reply.calls
    }
    inner_calls = {call_id: beneath for call_id, beneath in steps.items() if beneath}
    return {name: getattr(run, name) for name in names} | {"inner_calls": inner_calls}


def _print_message(screen: Screen, message: Message, inner: InnerCalls, whole: bool) -> None:
    match message.role:
        case "user":
            text = message.content if whole else wording.brief(message.content)
            screen.line((f"> {text}", "bold"))
        case "assistant":
            screen.write(message.text)
            for call in message.calls:
                screen.line(*wording.call(call.name, call.input, whole=whole))
                for step in inner.beneath(call.call_id):
                    _print_step(screen, step, whole)
        case "tool":
            name, output = message.tool_name, message.content
            screen.line(*wording.outcome(name, output, message.is_error, whole=whole))
    screen.end_line()


def _print_step(screen: Screen, step: InnerStep, whole: bool) -> None:
    who = f"{wording.brief(step.subagent)}: " if step.subagent else ""
    screen.line("  " * step.depth, (who, "magenta"), *wording.step(step.event, whole=whole))


def _when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))
