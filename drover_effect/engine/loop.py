"""The one loop. Starting, resuming and recovering from a crash all go through it."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal

import anyio

from drover_effect.domain.errors import DroverError
from drover_effect.domain.quota import Quota
from drover_effect.domain.records import RunEnded
from drover_effect.domain.results import RunResult
from drover_effect.engine.answers import judge_answer
from drover_effect.engine.calls import run_calls
from drover_effect.engine.control import Stop
from drover_effect.engine.endings import closing_records, failed, logged, stopped
from drover_effect.engine.quota import exceeded
from drover_effect.engine.run import Run
from drover_effect.engine.state import RunState
from drover_effect.engine.turns import take_turn

Step = Literal["ask", "call", "judge"] | RunEnded


def next_step(state: RunState, quota: Quota, stop: Stop | None) -> Step:
    """What a run in this state does next."""
    if state.answered:
        return "judge"  # An answer that is already complete wins over a stop.
    if stop:
        return stopped(stop, quota)
    if state.calls:
        return "call"
    return exceeded(state, quota) or "ask"


async def _take_steps(run: Run) -> RunEnded:
    while True:
        match next_step(run.state, run.spec.quota, run.control.stop):
            case "ask":
                await take_turn(run)
            case "call":
                await run_calls(run)
            case "judge":
                if end := judge_answer(run):
                    return end
            case RunEnded() as end:
                return end


async def attempt(run: Run, open_run: Callable[[Run], Awaitable[None]]) -> RunResult[Any]:
    """Take a run as far as it can go. `open_run` adds its first records. Never raises."""
    fault: Exception | None = None
    try:
        await open_run(run)
        run.control.deadline -= run.state.seconds
        end = await _take_steps(run)
    except anyio.get_cancelled_exc_class():
        # Not by a stop, which ends a wait quietly: the program is taking its tasks down.
        run.control.request("abandon" if run.state.start else "abort")
        end = stopped(run.control.stop or "abandon", run.spec.quota)
    except Exception as error:
        end, fault = failed(error), error
    try:
        if run.state.clock is not None and not run.journal.failure:  # It began, and can write.
            for record in closing_records(run.state, end):
                run.journal.add(record)
        with anyio.CancelScope(shield=True):
            await run.journal.commit()
    except DroverError as error:
        end, fault = failed(error), error
    return logged(run.state.result(end, run.output if end.status == "success" else None), fault)
