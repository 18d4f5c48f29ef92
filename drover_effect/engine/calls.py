"""The calls of one turn. Each is prepared, then cleared, then executed."""

import functools
import itertools
from collections.abc import Iterator

from drover_effect.domain.records import CallEnded
from drover_effect.domain.text import printable
from drover_effect.domain.validation import Invalid
from drover_effect.engine.answers import require_no_refusal
from drover_effect.engine.clearance import clear
from drover_effect.engine.execution import execute
from drover_effect.engine.prepared import Prepared
from drover_effect.engine.run import Run
from drover_effect.engine.state import CallState

_CUT_OFF = (
    "This call did not run: your response was cut off by the token limit. "
    "Make fewer or smaller calls."
)


async def run_calls(run: Run) -> None:
    """Take every call as far as it can go, and pause the run if any is left open."""
    assert run.state.response
    require_no_refusal(run.state.response)
    held_up = False
    for group in _groups(run):
        if held_up:  # These cannot start yet, but people can be asked about them now.
            group = [call for call in group if _may_need_approval(run, call)]
        await _advance_all(run, group, may_start=not held_up)
        held_up = held_up or any(call.phase != "ended" for call in group)
    if run.state.calls and not run.control.stop:
        run.control.request("pause")


def _groups(run: Run) -> Iterator[list[CallState]]:
    """The open calls in order: each `sequential` one alone, and those between them together."""
    tools = run.tools

    def place(call: CallState) -> str | None:
        tool = tools.get(call.call.name)
        return call.call.call_id if tool and tool.sequential else None

    calls = [call for call in run.state.calls.values() if call.phase != "ended"]
    return (list(group) for _, group in itertools.groupby(calls, place))


def _may_need_approval(run: Run, call: CallState) -> bool:
    tool = run.tools.get(call.call.name)
    return bool(tool and tool.needs_approval)


async def _advance_all(run: Run, calls: list[CallState], may_start: bool) -> None:
    if len(calls) == 1:
        await advance(run, calls[0], may_start)
        return
    faults: list[Exception] = []

    async def job(call: CallState) -> None:
        try:
            await advance(run, call, may_start)
        except Exception as fault:
            faults.append(fault)
            run.control.request("pause")  # Running tools are left to finish.
            run.control.enforce()

    await run.kit.tasks.run_all([functools.partial(job, call) for call in calls])
    if faults:
        raise faults[0]


async def advance(run: Run, call: CallState, may_start: bool = True) -> None:
    """Take one call as far as it can go."""
    if call.phase == "unknown_outcome" or run.control.stop:
        return
    prepared = _prepare(run, call)
    if prepared and await clear(run, prepared) and may_start:
        await execute(run, prepared)
    if run.state.calls:  # The turn's last result shares a write with the next step, just ahead.
        await run.journal.commit()


def _prepare(run: Run, state: CallState) -> Prepared | None:
    """Find the tool and validate the arguments, or tell the model what to mend."""
    call, tools = state.call, run.tools
    if run.state.response and run.state.response.stop == "length":
        problem = _CUT_OFF
    elif (tool := tools.get(call.name)) is None:
        known = ", ".join(tools) or "none"
        problem = f"There is no tool named {printable(call.name, 100)!r}. The tools are: {known}."
    else:
        try:
            return Prepared(state, tool, tool.parameters.validate(call.arguments))
        except Invalid as reason:
            problem = f"This call did not run. Mend its arguments and call again: {reason}"
    run.journal.add(CallEnded(call.call_id, problem, is_error=True))
    return None
