"""One turn: what the model is asked, and the record of its response."""

import dataclasses
from functools import partial

from drover_effect.domain.messages import AssistantMessage, Part, ToolCall
from drover_effect.domain.names import mint
from drover_effect.domain.records import ModelResponded, TurnStarted
from drover_effect.domain.settings import ModelSettings
from drover_effect.domain.text import well_formed, well_formed_json
from drover_effect.engine.asking import ask
from drover_effect.engine.compacting import compact_if_due, make_room
from drover_effect.engine.costs import unknown_cost
from drover_effect.engine.routes import Route
from drover_effect.engine.run import Run
from drover_effect.engine.state import RunState
from drover_effect.ports.model import ModelRequest, ModelResponse


async def take_turn(run: Run) -> None:
    """Record one response, unless a stop cuts the request short, or compaction comes first."""
    if await compact_if_due(run):
        return  # The loop looks again at stops and the quota.
    run.meter.spend(1)  # Now, so that subagents side by side cannot each take the last turn.
    answer = None
    try:
        run.journal.add(TurnStarted())
        answer = await ask(run, partial(_request, run), run.journal, partial(_on_overflow, run))
    finally:
        if answer is None:
            run.meter.spend(-1)
    if answer:
        _record(run, *answer)


async def _on_overflow(run: Run) -> bool:
    run.meter.spend(-1)  # A summary is no turn, so even the last one may need it.
    try:
        return await make_room(run)
    finally:
        run.meter.spend(1)


def _request(run: Run, settings: ModelSettings) -> ModelRequest:
    state, tools, output = run.state, run.definitions, run.spec.derived.output
    prompt = state.system_prompt
    if run.instructions:
        prompt = f"{prompt}\n\n{run.instructions}".lstrip()
    has_called = state.turns > state.rejections
    if has_called and settings.tool_choice not in (None, "auto", "none"):
        settings = dataclasses.replace(settings, tool_choice=None)
    if output is None:
        return ModelRequest(prompt, state.messages, tools, None, False, settings, run.memo)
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


def _record(run: Run, route: Route, response: ModelResponse) -> None:
    message = AssistantMessage(tuple(map(_accepted, response.parts)), route.model.name)
    run.journal.add(ModelResponded(message, response.stop, response.usage))
    if run.meter.counts_cost and response.usage.cost_usd is None:
        raise unknown_cost(route.model.name, was_counted=bool(response.usage.total_tokens))


def _accepted(part: Part) -> Part:
    if part.kind == "tool_call":
        arguments = well_formed_json(part.arguments) if part.arguments.strip() else "{}"
        return ToolCall(well_formed(part.name), arguments, mint("call"), part.wire_id, part.native)
    if part.kind == "opaque" or part.text.isascii():
        return part
    return dataclasses.replace(part, text=well_formed(part.text))
