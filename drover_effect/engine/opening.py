"""The first step of a new run."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from drover_effect.domain.errors import ConfigError
from drover_effect.domain.messages import Message, UserMessage
from drover_effect.domain.records import RunStarted, Setup
from drover_effect.domain.spec import AgentSpec
from drover_effect.domain.text import well_formed
from drover_effect.engine.costs import load_prices, require_prices
from drover_effect.engine.routes import Route
from drover_effect.engine.run import Run
from drover_effect.engine.tool_results import without_secrets
from drover_effect.engine.user_code import call_user_code
from drover_effect.plugins.hooks import Hooks
from drover_effect.ports.model import ModelRequest
from drover_effect.tools.context import RunContext
from drover_effect.tools.introspection import is_async
from drover_effect.tools.tool import Tool
from drover_effect.tools.toolbox import require_tool_choice


async def begin(run: Run, input: UserMessage, history: list[Message]) -> None:
    """Record the run's start, unless it is aborted first."""
    await require_workable(run)
    prompt = await system_prompt(run)
    if prompt is not None:
        context = run.context
        run.journal.add(
            RunStarted(
                context.run_id,
                run.spec.id,
                input.content,
                prompt,
                history,
                {**context.meta},
                setup_of(run.spec, context, run.hooks),
                input.media,
            )
        )


async def never_begin(run: Run) -> None:
    """The opening of a run that was stopped first. With no start there is nothing to resume."""
    if run.control.stop != "overtime":
        run.control.request("abort")


async def require_workable(run: Run) -> None:
    """Refuse now what would otherwise fail in the middle of the run."""
    for route in run.routes:
        require_tool_choice(route.settings, run.tools)
    await require_usable(run, run.tools.values(), run.routes, run.meter.counts_cost)
    if run.journal.is_stored:
        await load_prices(run)
    for backup in run.routes[1:]:  # Or a bad setting would show only in an outage.
        if check := getattr(backup.model, "check", None):
            check(ModelRequest("", [], run.definitions, settings=backup.settings))


async def require_usable(
    run: Run, tools: Iterable[Tool[Any, Any]], routes: Sequence[Route], counts_cost: bool
) -> None:
    """The same, for what is this run's or a subagent's."""
    for tool in tools:
        if tool.needs_approval and not (run.journal.is_stored or run.kit.on_approval):
            raise ConfigError(
                f"Tool {tool.name!r} needs approval, and nobody can give it. "
                "Pass on_approval= to decide at once, or storage= to pause."
            )
        for service in tool.parameters.services.values():
            run.context.services[service]
        if tool.precondition:
            tool.precondition(run.context)
        if tool.code:
            await require_usable(run, tool.code.tools.values(), routes, counts_cost=False)
    if counts_cost:
        await require_prices(run, routes)


def setup_of(spec: AgentSpec[Any, Any], context: RunContext, hooks: Hooks) -> Setup:
    """What a resume must find unchanged. Only a run with a conversation is stored and resumed."""
    return Setup(
        spec.derived.fingerprint if context.conversation_id else {},
        str(context.cwd),
        sorted(context.env),
        context.sandbox.kind,
        [plugin.name for plugin in hooks.plugins],
    )


async def system_prompt(run: Run) -> str | None:
    """The prompt's text, or `None` if a stop cut its function short."""
    prompt = run.spec.system_prompt
    if isinstance(prompt, str):
        return well_formed(prompt)
    compute = functools.partial(prompt, run.context)
    outcome = await call_user_code(run, compute, is_async(prompt), run.control.cut_unless_pausing())
    if outcome.error is not None:
        message = f"The system_prompt function raised {type(outcome.error).__name__}."
        raise ConfigError(f"{message} See the 'drover' logger.") from outcome.error
    if not outcome.finished:
        await never_begin(run)
        return None
    if not isinstance(outcome.value, str):
        name = type(outcome.value).__name__
        raise ConfigError(f"The system_prompt function must return str, not {name}.")
    return well_formed(without_secrets(outcome.value, run.context.env))
