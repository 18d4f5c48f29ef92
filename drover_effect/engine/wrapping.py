"""Calling the hooks that wrap work, so that one that hangs or fails cannot harm the run."""

import functools
from collections.abc import Awaitable, Callable
from typing import Any

import anyio

from drover_effect.domain.errors import PluginError
from drover_effect.engine.run import Run
from drover_effect.engine.tool_results import bounded, without_secrets
from drover_effect.engine.user_code import Outcome, call_user_code
from drover_effect.plugins.plugin import Plugin

GRACE_SECONDS = 1.0

Work = Callable[[], Awaitable[Any]]


async def call_around(run: Run, hooks: Callable[[Work], Awaitable[Any]], work: Work) -> Outcome:
    """For work that stops by itself and must not be cut, as a run or a subagent.

    Once the run is told to stop, the hooks have `GRACE_SECONDS` on either side of the work.
    """
    calling, watching, working = anyio.CancelScope(), anyio.CancelScope(), anyio.Lock()
    outcome = Outcome()

    async def proceed() -> Any:
        async with working:
            calling.deadline = float("inf")
            try:
                with anyio.CancelScope(shield=True):
                    return await work()
            finally:
                if run.control.stop:
                    calling.deadline = anyio.current_time() + GRACE_SECONDS

    async def call() -> None:
        nonlocal outcome
        try:
            outcome = await call_user_code(run, functools.partial(hooks, proceed), True, calling)
        finally:
            watching.cancel()

    async def watch() -> None:
        with watching:
            with run.control.cut_by_any_stop():
                await anyio.sleep_forever()
            if not working.locked():
                calling.deadline = anyio.current_time() + GRACE_SECONDS

    await run.kit.tasks.run_all([watch, call])
    return outcome


def plugin_error(run: Run, plugin: Plugin, hook: str, error: BaseException) -> PluginError:
    said = str(PluginError.of(plugin.name, hook, error))
    return PluginError(bounded(without_secrets(said, run.context.env)))
