"""Calling a user's function so that nothing it does can harm the run."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import anyio

from drover_effect.domain.errors import ToolError
from drover_effect.engine.run import Run


@dataclass(slots=True)
class Outcome:
    """What came of a call. One that was cut short has not `finished`, and has nothing else."""

    finished: bool = False
    value: Any = None
    error: BaseException | None = None


async def invoke(run: Run, function: Callable[[], Any], is_async: bool) -> Any:
    value = function() if is_async else await run.kit.blocking.run(function)
    return await value if inspect.isawaitable(value) else value


async def call_user_code(
    run: Run,
    function: Callable[[], Any],
    is_async: bool,
    wait: AbstractContextManager[anyio.CancelScope],
) -> Outcome:
    """Call `function` in a task of its own, for as long as `wait` allows."""
    outcome = Outcome()

    async def job() -> None:
        try:
            outcome.value = await invoke(run, function, is_async)
            outcome.finished = True
        except BaseException as error:
            # Even SystemExit, or a CancelledError of its own making, is only its own failure.
            if isinstance(error, ToolError) or not scope.cancel_called:
                outcome.error, outcome.finished = error, True

    with wait as scope:
        if not scope.cancel_called:
            await run.kit.tasks.run_all([job])
    return outcome
