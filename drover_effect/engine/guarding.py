"""Plugins around a call: their guards before it is cleared, and their wrappers as it runs."""

import contextlib
import dataclasses
import functools
from typing import Any, NoReturn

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
from drover_effect.engine.wrapping import Work, call_around
from drover_effect.plugins.hooks import nested
from drover_effect.plugins.plugin import AskApproval, Call, Change, Plugin, Suspended

_BLOCKED = "This call was blocked, and did not run."
_BLOCKED_LATE = "This call was blocked after it had begun, and may have taken effect."


async def guard(run: Run, prepared: Prepared) -> bool:
    """Whether a plugin asks for approval. One may instead end the call, or change it."""
    state, guards = prepared.state, run.hooks.guards
    is_shown = bool(state.verdict or state.started or state.phase == "approval")
    call = state.call if is_shown else state.as_written
    await run.journal.commit()
    asks, passed = False, []
    for plugin in guards:
        if not (ruling := await _check(run, prepared, plugin, call)):
            return False
        asks, call = asks or ruling[0], call if is_shown else ruling[1]
        passed.append((plugin, call))
    for plugin, left in passed:
        if left is not call:  # Or a later plugin's change would get past this one.
            if not (ruling := await _check(run, prepared, plugin, call)):
                return False
            if disputed := _changed(left, call) & _changed(call, ruling[1]):
                _block(run, prepared, f"Two plugins disagree on: {', '.join(sorted(disputed))}.")
                return False
            asks |= ruling[0]
    if call.arguments != state.call.arguments:
        prepared.arguments = prepared.tool.parameters.validate(call.arguments)
        run.journal.add(CallChanged(prepared.call_id, call.arguments))
    return asks


async def _check(
    run: Run, prepared: Prepared, plugin: Plugin, call: ToolCall
) -> tuple[bool, ToolCall] | None:
    """Whether it asks for approval, and the call as it leaves it. `None` if that cannot go on."""
    check = functools.partial(plugin.check_call, _shown(run, prepared, call))
    outcome = await call_user_code(run, check, True, run.control.cut_by_any_stop())
    if not outcome.finished:
        run.control.request("pause")  # Nothing may start unchecked.
        return None
    denied = None
    try:
        if outcome.error is not None:
            raise outcome.error
        match outcome.value:
            case Deny(reason):
                denied = f"{reason}"
            case Change(input) if input != call.input:
                call = dataclasses.replace(call, arguments=dump_json(dict(input)).decode())
                prepared.tool.parameters.validate(call.arguments)
            case None | Change() | AskApproval():
                pass
            case other:
                raise TypeError(f"it gave a {type(other).__name__}")
    except BaseException as error:
        log.error("check_call of plugin %r failed", plugin.name, exc_info=error)
        denied = ""
    if denied is not None:
        _block(run, prepared, denied)
        return None
    return isinstance(outcome.value, AskApproval), call


def _changed(before: ToolCall, after: ToolCall) -> set[str]:
    old, new = before.input, after.input
    return {name for name in old.keys() | new.keys() if old.get(name, ...) != new.get(name, ...)}


def _block(run: Run, prepared: Prepared, reason: str = "") -> None:
    prepared.require_no_open_subagent(run)
    had_started = bool(prepared.state.started or prepared.state.was_started)
    told = f"{_BLOCKED_LATE if had_started else _BLOCKED} {reason}".rstrip()
    in_doubt = had_started and not prepared.tool.idempotent
    text = bounded(without_secrets(told, run.context.env))
    run.journal.add(CallEnded(prepared.call_id, text, True, in_doubt))


def wrapped(run: Run, prepared: Prepared, invoke: Work) -> Work:
    """The call inside each plugin's `around_tool`."""
    return _Wrapped(run, prepared, invoke).outermost


class _Wrapped:
    """Whatever the hooks do, it runs at most once unless idempotent, and no doubt is hidden."""

    def __init__(self, run: Run, prepared: Prepared, invoke: Work) -> None:
        self._run = run
        self._tool = prepared.tool
        self._shown = _shown(run, prepared, prepared.state.call)
        self._invoke = invoke
        self._has_run = self._has_effect = self._is_over = False
        self._unsettled: Exception | None = None  # What no hook may swallow.

    async def outermost(self) -> Any:
        try:
            value = await (self._until_stopped() if self._tool.stops_with_run else self._hooks())
        except (Exception, SystemExit) as error:
            if self._unsettled is None:
                self._fail(error)
        finally:
            self._is_over = True
        if self._unsettled is not None:
            raise self._unsettled
        return value

    def _fail(self, error: BaseException) -> NoReturn:
        if isinstance(error, ToolError):
            if self._has_effect:  # A plugin's ToolError cannot undo what the tool did.
                raise PluginError("A plugin withheld the result.") from error
        elif not self._has_run:
            log.error("around_tool of a plugin raised", exc_info=error)
            raise ToolError(_BLOCKED) from error
        raise error

    async def _until_stopped(self) -> Any:
        outcome = await call_around(self._run, self._hooks, self._innermost)
        if not outcome.finished:
            self._unsettled = self._unsettled or Suspended()
        if outcome.error is not None:
            raise outcome.error
        return outcome.value

    async def _hooks(self, innermost: Work | None = None) -> Any:
        async def layer(plugin: Plugin, proceed: Work) -> Any:
            return await plugin.around_tool(self._shown, proceed)

        return await nested(self._run.hooks.around_tool, layer, innermost or self._innermost)()

    async def _innermost(self) -> Any:
        once = not self._tool.idempotent
        if self._is_over or (once and self._has_run):
            raise PluginError(f"This call to {self._tool.name!r} is over, and cannot run again.")
        if self._unsettled is not None:
            raise self._unsettled
        self._has_run, self._has_effect = True, once
        if once:  # This stands if a hook gives up waiting.
            self._unsettled = TimeoutError()
        try:
            value = await self._invoke()
        except ToolError as error:
            self._has_effect, self._unsettled = False, error if once and error.in_doubt else None
            raise
        except Exception as error:
            if once or isinstance(error, Suspended):
                self._unsettled = error
            raise
        self._unsettled = None
        return value


def _shown(run: Run, prepared: Prepared, call: ToolCall) -> Call:
    arguments = prepared.arguments
    with contextlib.suppress(Invalid):  # A copy of its own, so that it cannot change what runs.
        arguments = prepared.tool.parameters.validate(call.arguments)
    return Call(
        prepared.context(run), prepared.tool, call.input, arguments, tuple(run.state.messages)
    )
