"""One attempt at a run: open it, take its steps, and record how it ends, whatever goes wrong."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

import anyio

from drover_effect.domain.errors import DroverError, PluginError, ResumeError, StorageError
from drover_effect.domain.records import RunEnded
from drover_effect.domain.results import RunResult
from drover_effect.domain.validation import log
from drover_effect.engine.endings import closing_records, failed, logged, stopped
from drover_effect.engine.loop import take_steps
from drover_effect.engine.projection import closing_events
from drover_effect.engine.run import Run
from drover_effect.engine.wrapping import Work, call_around, plugin_error
from drover_effect.plugins.hooks import nested
from drover_effect.plugins.plugin import Plugin

Opening = Callable[[Run], Awaitable[None]]


@dataclass(slots=True)
class _Ending:
    record: RunEnded
    fault: BaseException | None = None

    def result(self, run: Run) -> RunResult[Any]:
        end = failed(self.fault) if self.fault and self.record.status == "paused" else self.record
        return run.state.result(end, run.output if end.status == "success" else None)


async def attempt(run: Run, open_run: Opening) -> RunResult[Any]:
    """Take a run as far as it can go. `open_run` adds its first records. Never raises."""
    ending = await _caught(run, _proceed(run, open_run))
    try:
        with anyio.CancelScope(shield=True):
            if run.state.clock is not None and not run.journal.failure:  # It began, and can write.
                if ending.record.status == "paused":
                    ending.record = run.on_pause(run.state) if run.on_pause else ending.record
                elif run.before_settling:
                    await run.before_settling(run)
                if run.unreported:
                    ending.record = replace(ending.record, usage=run.unreported)
                for record in closing_records(run.state, ending.record):
                    run.journal.add(record)
            await run.journal.commit()
    except DroverError as error:
        ending = _Ending(failed(error), error)
    result = logged(ending.result(run), ending.fault)
    for event in closing_events(result, time.time()) if run.hooks.observers else ():
        run.hooks.observe(event)
    return result


async def _proceed(run: Run, open_run: Opening) -> _Ending:
    await open_run(run)
    run.control.own_deadline -= run.state.seconds
    run.meter.start_at(*run.state.spent())
    if run.hooks.around_run and run.state.clock is not None:
        return await _inside_plugins(run)
    return await _steps(run)


async def _steps(run: Run) -> _Ending:
    return _Ending(await take_steps(run))


async def _caught(run: Run, work: Awaitable[_Ending]) -> _Ending:
    try:
        return await work
    except anyio.get_cancelled_exc_class():
        # Not by a stop, which ends a wait quietly: the program is taking its tasks down.
        run.control.request("abandon" if run.state.start else "abort")
        return _Ending(stopped(run.control.stop or "abandon", run.spec.quota))
    except (StorageError, ResumeError) as error:
        # The fault may be in a subagent's log. This run has not failed: it can be resumed.
        return _Ending(RunEnded("paused"), error)
    except (Exception, SystemExit) as error:
        return _Ending(failed(error), error)


async def _inside_plugins(run: Run) -> _Ending:
    ending: _Ending | None = None
    is_over = False

    async def steps() -> RunResult[Any]:
        nonlocal ending
        if not ending:
            if is_over:
                raise PluginError("This attempt is over, and cannot proceed.")
            ending = await _caught(run, _steps(run))
        return ending.result(run)

    async def layer(plugin: Plugin, proceed: Work) -> RunResult[Any]:
        try:
            await plugin.around_run(run.context, proceed)
        except (Exception, SystemExit) as error:
            if not ending:
                raise plugin_error(run, plugin, "around_run", error) from error
            log.error("around_run of plugin %r raised", plugin.name, exc_info=error)
        if not ending:
            raise PluginError(f"around_run of plugin {plugin.name!r} did not proceed.")
        return ending.result(run)

    outcome = await call_around(run, lambda go: nested(run.hooks.around_run, layer, go)(), steps)
    is_over = True
    if ending:
        return ending
    if outcome.error is None:
        return _Ending(stopped(run.control.stop or "abort", run.spec.quota))
    refusal = outcome.error
    if not isinstance(refusal, PluginError):
        refusal = PluginError(f"around_run of a plugin raised {type(refusal).__name__}.")
    run.journal.failure = refusal  # So nothing is written, and a paused run stays paused.
    raise refusal
