"""Plugins around a call: their guards before it is cleared, and their wrappers as it runs."""

import contextlib
import dataclasses
import functools
from collections.abc import Awaitable, Callable
from typing import Any

from drover_effect.domain.decisions import Deny
from drover_effect.domain.errors import PluginError, ToolError
from drover_effect.domain.messages import ToolCall
from drover_effect.domain.records import CallChanged, CallEnded
from drover_effect.domain.text import dump_json
from drover_effect.domain.validation import Invalid, log
from drover_effect.engine.prepared import Prepared
from drover_effect.engine.run import Run
from drover_effect.engine.tool_results import bounded, without_secrets
from drover_effect.engine.user_code import call_user_code
from drover_effect.plugins.hooks import nested
from drover_effect.plugins.plugin import AskApproval, Call, Change, Plugin

_BLOCKED = "This call was blocked, and did not run."


async def guard(run: Run, prepared: Prepared) -> bool:
    """Whether a plugin asks for approval. One may instead end the call, or change it."""
    state, asks = prepared.state, False
    is_cleared = bool(state.verdict or state.started)
    call = state.call if is_cleared else state.as_written
    for plugin in run.hooks.guards:
        check = functools.partial(plugin.check_call, _shown(run, prepared, call))
        outcome = await call_user_code(run, check, True, run.control.cut_by_any_stop())
        if not outcome.finished:
            run.control.request("pause")  # Nothing may start unchecked.
            return False
        try:
            match outcome.error or outcome.value:
                case Deny(reason):
                    told = without_secrets(f"{_BLOCKED} {reason}".rstrip(), run.context.env)
                    run.journal.add(CallEnded(prepared.call_id, bounded(told), is_error=True))
                    return False
                case Change(input) if not is_cleared:
                    call = dataclasses.replace(call, arguments=dump_json(dict(input)).decode())
                    prepared.tool.parameters.validate(call.arguments)
                case AskApproval():
                    asks = not is_cleared
                case None | Change():
                    pass
                case other:
                    raise outcome.error or TypeError(f"it gave a {type(other).__name__}")
        except BaseException as error:
            log.error("check_call of plugin %r failed", plugin.name, exc_info=error)
            run.journal.add(CallEnded(prepared.call_id, _BLOCKED, is_error=True))
            return False
    if call.arguments != state.call.arguments:
        prepared.arguments = prepared.tool.parameters.validate(call.arguments)
        run.journal.add(CallChanged(prepared.call_id, call.arguments))
    return asks


def wrapped(
    run: Run, prepared: Prepared, invoke: Callable[[], Awaitable[Any]]
) -> Callable[[], Awaitable[Any]]:
    """The call inside each plugin's `around_tool`."""
    shown = _shown(run, prepared, prepared.state.call)
    has_run, had_no_effect = False, True

    async def innermost() -> Any:
        nonlocal has_run, had_no_effect
        if has_run and not prepared.tool.idempotent:
            raise PluginError(f"Tool {prepared.tool.name!r} is not idempotent: it runs only once.")
        has_run, had_no_effect = True, False
        try:
            return await invoke()
        except ToolError:
            had_no_effect = True
            raise

    async def layer(plugin: Plugin, proceed: Any) -> Any:
        return await plugin.around_tool(shown, proceed)

    async def outermost() -> Any:
        try:
            return await nested(run.hooks.around_tool, layer, innermost)()
        except ToolError as error:
            if had_no_effect or prepared.tool.idempotent:
                raise
            # A plugin's ToolError cannot undo what the tool did.
            raise PluginError("A plugin withheld the result.") from error
        except Exception as error:
            if has_run:
                raise
            log.error("around_tool of a plugin raised", exc_info=error)
            raise ToolError(_BLOCKED) from error

    return outermost


def _shown(run: Run, prepared: Prepared, call: ToolCall) -> Call:
    arguments = prepared.arguments
    with contextlib.suppress(Invalid):  # A copy of its own, so that it cannot change what runs.
        arguments = prepared.tool.parameters.validate(call.arguments)
    return Call(
        prepared.context(run), prepared.tool, call.input, arguments, tuple(run.state.messages)
    )
