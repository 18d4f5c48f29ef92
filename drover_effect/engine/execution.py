"""Running one call, and recording what came of it."""

import contextlib
import functools

import anyio

from drover_effect.domain.errors import ToolError
from drover_effect.domain.media import Media
from drover_effect.domain.records import CallEnded, CallHeld, CallStarted
from drover_effect.domain.validation import Invalid, log
from drover_effect.engine.clearance import may_go_on
from drover_effect.engine.endings import MAY_HAVE_RUN
from drover_effect.engine.guarding import wrapped
from drover_effect.engine.prepared import Prepared
from drover_effect.engine.run import Run
from drover_effect.engine.threaded import ThreadedCall
from drover_effect.engine.tool_results import as_json, bounded, rendered, without_secrets
from drover_effect.engine.user_code import Outcome, call_user_code, invoke
from drover_effect.plugins.plugin import Suspended

_NOT_ALONE = "This call did not run: an earlier call to {} timed out, and is still running."


async def execute(run: Run, prepared: Prepared) -> None:
    """The start is recorded only once nothing is left to wait for, so a queued call is safe."""
    # Siblings share a folder, and a customer. A program leaves the lock to its own calls.
    if prepared.tool.sequential and run.depth and not prepared.tool.code:
        await run.journal.commit()
        async with run.kit.one_at_a_time:
            if may_go_on(run, prepared):  # The call before it may have ended in doubt.
                await _execute(run, prepared)
    else:
        await _execute(run, prepared)


async def _execute(run: Run, prepared: Prepared) -> None:
    async with run.slots:
        if prepared.tool.is_async:
            await _start(run, prepared)
            return
        if run.kit.blocking.busy:
            await run.journal.commit()
        async with contextlib.AsyncExitStack() as thread:
            with run.control.cut_by_any_stop():
                await thread.enter_async_context(run.kit.blocking.reserve())
            await _start(run, prepared)


async def _start(run: Run, prepared: Prepared) -> None:
    tool, call_id = prepared.tool, prepared.call_id
    if run.control.stop:
        return
    if run.kit.overdue and (late := [c for c in run.kit.overdue if c.is_in_the_way_of(tool)]):
        run.journal.add(CallEnded(call_id, _NOT_ALONE.format(late[0].tool.name), is_error=True))
        return
    context = prepared.context(run) if tool.parameters.contexts else run.context
    call = tool.parameters.bind(tool.function, prepared.arguments, context)
    call = call if tool.is_async else ThreadedCall(tool, call)
    run.journal.add(CallStarted(call_id, tool.idempotent))
    await run.journal.commit()
    wait = (
        anyio.CancelScope() if tool.stops_with_run else run.control.cut_unless_pausing(tool.timeout)
    )
    if run.hooks.around_tool:
        inside = wrapped(run, prepared, functools.partial(invoke, run, call, tool.is_async))
        _record(run, prepared, await call_user_code(run, inside, True, wait))
    else:
        _record(run, prepared, await call_user_code(run, call, tool.is_async, wait))
    if isinstance(call, ThreadedCall) and call.is_running:
        run.kit.overdue = [call, *(other for other in run.kit.overdue if other.is_running)]


def _record(run: Run, prepared: Prepared, outcome: Outcome) -> None:
    tool, error = prepared.tool, outcome.error

    def end(
        text: str, media: tuple[Media, ...] = (), *, is_error: bool = True, in_doubt: bool = False
    ) -> None:
        prepared.require_no_open_subagent(run)
        text = without_secrets(f"{text} {MAY_HAVE_RUN}" if in_doubt else text, run.context.env)
        run.journal.add(
            CallEnded(prepared.call_id, bounded(text), is_error, in_doubt, media), error
        )

    if isinstance(error, Suspended):  # The call stays open, and so the run pauses.
        if error.__cause__:
            raise error.__cause__
    elif isinstance(error, ToolError):
        end(str(error), in_doubt=error.in_doubt and not tool.idempotent)
    elif error is not None:
        log.error("Tool %r of run %r raised", tool.name, run.state.run_id, exc_info=error)
        end(f"The tool raised {type(error).__name__}.", in_doubt=not tool.idempotent)
    elif outcome.finished and prepared.state.parent:
        try:
            run.journal.add(CallEnded(prepared.call_id, as_json(outcome.value, run.context.env)))
        except Invalid as reason:
            end(f"The call ran, but its result {reason}.", in_doubt=not tool.idempotent)
    elif outcome.finished:
        end(*rendered(outcome.value), is_error=False)
    elif run.control.stop not in (None, "pause"):
        pass  # The run's ending speaks for the call.
    elif prepared.can_wait(run) and not tool.idempotent:
        run.journal.add(CallHeld(prepared.call_id, "unknown_outcome"))
    else:
        end(f"The call timed out after {tool.timeout} s.", in_doubt=not tool.idempotent)
