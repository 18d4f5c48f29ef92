"""Asking the model, and asking again when waiting can help."""

import dataclasses

import anyio

from drover_effect.domain.errors import ConfigError, ModelError
from drover_effect.domain.messages import AssistantMessage, Part, ToolCall
from drover_effect.domain.names import mint
from drover_effect.domain.records import ModelResponded, ModelRetried, TurnStarted
from drover_effect.domain.settings import ModelSettings
from drover_effect.domain.text import well_formed, well_formed_json
from drover_effect.engine.costs import unknown_cost, with_cost
from drover_effect.engine.routes import Fallback, Route
from drover_effect.engine.run import Run
from drover_effect.engine.state import RunState
from drover_effect.ports.model import ModelRequest, ModelResponse


async def take_turn(run: Run) -> None:
    """Record one response, unless a stop cuts the request short."""
    run.journal.add(TurnStarted())
    fallback = Fallback(run.routes)
    while True:
        await run.journal.commit()
        try:
            with run.control.cut_by_any_stop() as scope:
                if fallback.delay:
                    await anyio.sleep(fallback.delay)
                if not scope.cancel_called:
                    _record(run, fallback.route, await _ask(run, fallback.route))
            return
        except ModelError as error:
            if run.control.stop:
                return
            fallback.move_on(error)
            run.journal.add(ModelRetried(fallback.failures, str(error), fallback.delay))


def _request(run: Run, settings: ModelSettings) -> ModelRequest:
    state, derived = run.state, run.spec.derived
    prompt, tools, output = state.system_prompt, derived.definitions, derived.output
    has_called = state.turns > state.rejections
    if has_called and settings.tool_choice not in (None, "auto", "none"):
        settings = dataclasses.replace(settings, tool_choice=None)
    if output is None:
        return ModelRequest(prompt, state.messages, tools, None, False, settings, run.memo)
    prompt = f"{prompt}\n\n{output.instructions}".lstrip()
    may_call = tools and settings.tool_choice != "none"
    force = not may_call or _needs_no_more_calls(state, run.spec.output_retries)
    return ModelRequest(prompt, state.messages, tools, output.schema, force, settings, run.memo)


def _needs_no_more_calls(state: RunState, retries: int) -> bool:
    """Whether to force the schema, which may stop calls. A wrong value may take a call to mend."""
    if not (state.response and state.rejections):
        return False
    has_called = state.turns > state.rejections
    said = state.response.message
    answered_in_prose = not said.calls and "{" not in said.text
    return state.rejections >= retries or (has_called and answered_in_prose)


async def _ask(run: Run, route: Route) -> ModelResponse:
    try:
        return await route.model.respond(_request(run, route.settings), run.journal)
    except (ModelError, ConfigError):
        raise
    except (Exception, SystemExit) as error:
        name = type(error).__name__
        raise ModelError(f"{route.model.name} raised {name}. See the 'drover' logger.") from error


def _record(run: Run, route: Route, response: ModelResponse) -> None:
    message = AssistantMessage(tuple(map(_accepted, response.parts)), route.model.name)
    usage = with_cost(response.usage, route)
    run.journal.add(ModelResponded(message, response.stop, usage))
    if run.spec.quota.max_cost_usd and usage.cost_usd is None:
        raise unknown_cost(route.model.name)


def _accepted(part: Part) -> Part:
    if part.kind == "tool_call":
        arguments = well_formed_json(part.arguments) if part.arguments.strip() else "{}"
        return ToolCall(well_formed(part.name), arguments, mint("call"), part.wire_id, part.native)
    if part.kind == "opaque" or part.text.isascii():
        return part
    return dataclasses.replace(part, text=well_formed(part.text))
