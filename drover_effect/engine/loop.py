"""The one loop. Starting, resuming, recovering from a crash and subagents all go through it."""

from typing import Literal

from drover_effect.domain.records import RunEnded
from drover_effect.engine.answers import judge_answer
from drover_effect.engine.calls import run_calls
from drover_effect.engine.control import Stop
from drover_effect.engine.endings import stopped
from drover_effect.engine.quota import Meter
from drover_effect.engine.run import Run
from drover_effect.engine.state import RunState
from drover_effect.engine.turns import take_turn

Step = Literal["ask", "call", "judge"] | RunEnded


def next_step(state: RunState, meter: Meter, stop: Stop | None) -> Step:
    """What a run in this state does next."""
    if state.answered:
        return "judge"  # An answer that is already complete wins over a stop.
    if stop:
        return stopped(stop, meter.quota)
    if state.calls:
        return "call"
    return meter.exceeded() or "ask"


async def take_steps(run: Run) -> RunEnded:
    """Go on until the run ends or pauses."""
    while True:
        match next_step(run.state, run.meter, run.control.stop):
            case "ask":
                await take_turn(run)
            case "call":
                await run_calls(run)
            case "judge":
                if end := judge_answer(run):
                    return end
            case RunEnded() as end:
                return end
