"""Finding the calls that a decision is meant for, and recording it."""

from collections.abc import Sequence

from drover.api.shapes import Verdict
from drover.cli import wording
from drover.cli.location import Location
from drover.cli.prompts import choose
from drover.cli.stored import record
from drover.cli.terminal import Terminal
from drover_effect import ConfigError, Decision, PendingCall, ResumeError

_WAITS = {
    "approval": "that waits for approval",
    "unknown_outcome": "whose outcome is unknown",
}
_SAID = {
    "approve": "approved",
    "deny": "denied",
    "completed": "completed",
    "failed": "failed",
    "rerun": "to be run again",
}


def rule(
    location: Location,
    run_id: str,
    kind: str,
    decision: Decision,
    call_ids: Sequence[str] | None,
    every: bool,
    as_json: bool,
) -> None:
    """A run may have moved on since it was last seen, so no call is picked without being asked."""
    terminal, verdict = Terminal(), Verdict.of(decision).verdict
    if call_ids and every:
        raise ConfigError("Give either the ids of calls or --all.")
    with location.open() as runs:
        run = runs.get_run(run_id)
        waiting = {call.call_id: call for call in run.pending if call.kind == kind}
        if not waiting:
            raise ResumeError(f"Run {run_id!r} ({run.status}) has no call {_WAITS[kind]}.")
        for unknown in set(call_ids or ()) - waiting.keys():
            raise ResumeError(f"Run {run_id!r} has no call {unknown!r} {_WAITS[kind]}.")
        if call_ids or every:
            calls = [waiting[call_id] for call_id in dict.fromkeys(call_ids or waiting)]
        elif terminal.is_attended and not as_json:
            calls = [call for call in waiting.values() if _confirm(terminal, call, _SAID[verdict])]
        else:
            raise ConfigError(f"Name the calls, or give --all. These wait: {' '.join(waiting)}")
        if not calls:
            raise ConfigError("Nothing was decided.")
        is_queued = record(runs, run_id, {call.call_id: decision for call in calls})
    if as_json:
        terminal.out.json(
            {"run_id": run_id, "verdict": verdict, "calls": calls, "queued": is_queued}
        )
        return
    for call in calls:
        said = f"{_SAID[verdict].capitalize()}: "
        terminal.out.line(said, *wording.call(call.tool_name, call.input, whole=True))
    if is_queued:
        terminal.err.line("The run is queued for its host.")
    else:
        terminal.err.line("To resume: ", (location.command("resume", run_id, "AGENT"), "bold"))


def _confirm(terminal: Terminal, call: PendingCall, said: str) -> bool:
    terminal.err.line(*wording.pending(call))
    return choose(terminal, f"Record it as {said}?", "yes", "no") == "yes"
