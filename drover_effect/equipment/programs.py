"""A pass: running one of the model's programs, and telling the model what came of it."""

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import anyio

from drover_effect.domain import limits
from drover_effect.domain.errors import ToolError
from drover_effect.domain.text import printable
from drover_effect.domain.validation import log
from drover_effect.engine.control import Control
from drover_effect.engine.effects import in_doubt, listed, took_effect
from drover_effect.engine.run import Run
from drover_effect.engine.tool_results import bounded, rendered
from drover_effect.engine.user_code import Outcome, call_user_code
from drover_effect.equipment.broker import PassBroker
from drover_effect.plugins.plugin import Suspended
from drover_effect.ports.code import CodeOutcome
from drover_effect.tools.code_mode import CodeMode
from drover_effect.tools.context import RunContext
from drover_effect.tools.tool import Tool

_UNAWAITED = "The program ended before all its calls had. Await each of them."
_REUSED = "These calls did not run again. They gave the results that a failed program had got:"


def with_code_bound(run: Run, tools: Mapping[str, Tool[Any, Any]]) -> dict[str, Tool[Any, Any]]:
    """Each `code_mode` tool made ready for this run, and the tools that it names left to it."""
    taken = {name for item in tools.values() if item.code for name in item.code.names}
    bound = {
        name: _bound(run, item, item.code.among(tools)) if item.code else item
        for name, item in tools.items()
    }
    return {name: item for name, item in bound.items() if name not in taken}


def _bound(run: Run, tool: Tool[Any, Any], mode: CodeMode) -> Tool[Any, Any]:
    seconds = min(mode.limits.seconds, tool.timeout or mode.limits.seconds)

    async def run_code(arguments: dict[str, Any], context: RunContext) -> str:
        if not isinstance(code := arguments["code"], str):
            raise ToolError("code must be text.")
        with run.control.child() as control:
            control.own_deadline = anyio.current_time() + seconds
            inside = _inside(run, mode, control)
            broker = PassBroker(inside, mode, context.call_id)
            outcome = await _execute(inside, mode, broker, code)
        if broker.fault or run.control.stop not in (None, "pause"):
            raise Suspended from broker.fault  # The run's ending speaks for the call.
        ended = outcome.value or CodeOutcome(error=_why_not(run, mode, broker, outcome, seconds))
        told = "\n".join(
            [*_said(ended, code, mode), *_account(run, context.call_id, broker, ended)]
        )
        if ended.error is not None:
            raise ToolError(told)
        return told or "The program printed nothing, and has no value."

    return dataclasses.replace(
        tool,
        function=run_code,
        json_schema=tool.parameters.schema,
        description=f"{tool.description} {mode.manual}",
        code=mode,
    )


def _inside(run: Run, mode: CodeMode, control: Control) -> Run:
    """The run as a program's calls see it: the same log and plugins, but their own deadline."""
    inside = copy.copy(run)
    inside.tools, inside.control = mode.tools, control
    inside.slots = anyio.Semaphore(limits.CONCURRENT_CALLS)  # The pass holds one of the run's.
    return inside


async def _execute(run: Run, mode: CodeMode, broker: PassBroker, code: str) -> Outcome:
    """Returns once the program and all its calls have ended."""
    outcome = Outcome()

    async def program() -> None:
        nonlocal outcome
        start = functools.partial(mode.executor.run, code, broker, mode.limits)
        try:
            with run.control.cut_unless_pausing() as broker.program:
                wait = contextlib.nullcontext(broker.program)
                outcome = await call_user_code(run, start, True, wait)
            ended = outcome.value
            # As a failure, so that the model's next try does not repeat what these calls do.
            if ended and ended.error is None and broker.has_effects_under_way:
                outcome.value = CodeOutcome(None, ended.printed, _UNAWAITED)
        finally:
            broker.close()

    try:
        await run.kit.tasks.run_all([program, *[broker.serve] * limits.CONCURRENT_CALLS])
    finally:
        broker.release()
    # A program that caught the refusal of a call has not done what it says.
    return Outcome() if broker.was_stopped else outcome


def _why_not(run: Run, mode: CodeMode, broker: PassBroker, outcome: Outcome, seconds: float) -> str:
    if error := outcome.error:
        log.error("The executor of run %r raised", run.state.run_id, exc_info=error)
        return f"The executor raised {type(error).__name__}."
    if broker.has_too_many:
        return f"The program was stopped: it made more than {mode.limits.calls} calls."
    if run.control.stop:
        return "The program was stopped because the run was paused. Run it again."
    return f"The program was stopped after {seconds:g} s."


def _said(ended: CodeOutcome, code: str, mode: CodeMode) -> list[str]:
    """What it printed, and then its value or its error."""
    most, lines = mode.limits.output_chars, code.split("\n")
    if ended.error is None:
        last = "" if ended.value is None else bounded(rendered(ended.value)[0], most)
    elif ended.line and 0 < ended.line <= len(lines):
        source = printable(lines[ended.line - 1], 200)
        last = f"Line {ended.line}: {bounded(ended.error, most)}\n    {source}"
    else:
        last = bounded(ended.error, most)
    printed = ended.printed.rstrip("\n")
    if len(printed) > most:  # The executor has kept only a part, so the whole is not known.
        printed = f"{printed[:most]}\n[Cut: this is the first {most:,} characters.]"
    return [part for part in (printed, last) if part]


def _account(run: Run, call_id: str, broker: PassBroker, ended: CodeOutcome) -> list[str]:
    """What the model must know of the calls, whatever the program made of them."""
    doubted = in_doubt(run.state.calls[call_id].doubts)
    if ended.error is None:
        return [*listed(_REUSED, [call.as_written for call in broker.reused]), *doubted]
    return [*took_effect(run.state), *doubted]
