"""Asking the model, and asking again when waiting can help."""

import dataclasses
import random

import anyio

from drover_effect.domain.errors import ConfigError, ModelError
from drover_effect.domain.messages import AssistantMessage, Part, ToolCall
from drover_effect.domain.names import mint
from drover_effect.domain.records import ModelResponded, ModelRetried, TurnStarted
from drover_effect.domain.text import well_formed, well_formed_json
from drover_effect.engine.run import Run
from drover_effect.engine.state import RunState
from drover_effect.ports.model import ModelRequest, ModelResponse

RETRIES = 4
FIRST_DELAY = 0.5
LONGEST_RETRY_AFTER = 120.0


async def take_turn(run: Run) -> None:
    """Record one response, unless a stop cuts the request short."""
    run.journal.add(TurnStarted())
    request = _request(run)
    retries, delay = 0, 0.0
    while True:
        await run.journal.commit()
        try:
            with run.control.cut_by_any_stop() as scope:
                if delay:
                    await anyio.sleep(delay)
                if not scope.cancel_called:
                    _record(run, await _ask(run, request))
            return
        except ModelError as error:
            if run.control.stop:
                return
            retries += 1
            delay = _delay(error, retries)
            run.journal.add(ModelRetried(retries, str(error), delay))


def _request(run: Run) -> ModelRequest:
    spec, state, output = run.spec, run.state, run.spec.derived.output
    tools = spec.derived.definitions
    if output is None:
        return ModelRequest(state.system_prompt, state.messages, tools, memo=run.memo)
    prompt = f"{state.system_prompt}\n\n{output.instructions}".lstrip()
    force = not tools or _needs_no_more_calls(state, spec.output_retries)
    return ModelRequest(prompt, state.messages, tools, output.schema, force, run.memo)


def _needs_no_more_calls(state: RunState, retries: int) -> bool:
    """Whether to force the schema, which may stop calls. A wrong value may take a call to mend."""
    if not (state.response and state.rejections):
        return False
    has_called = state.turns > state.rejections
    said = state.response.message
    answered_in_prose = not said.calls and "{" not in said.text
    return state.rejections >= retries or (has_called and answered_in_prose)


async def _ask(run: Run, request: ModelRequest) -> ModelResponse:
    try:
        return await run.model.respond(request, run.journal)
    except (ModelError, ConfigError):
        raise
    except (Exception, SystemExit) as error:
        name = type(error).__name__
        raise ModelError(f"{run.model.name} raised {name}. See the 'drover' logger.") from error


def _delay(error: ModelError, retry: int) -> float:
    """Seconds to wait before this retry. Raises if there should be none."""
    if not error.retryable:
        raise error
    if retry > RETRIES:
        raise ModelError(f"{error} Gave up after {retry} attempts.")
    if error.retry_after is None:
        return FIRST_DELAY * 2.0 ** (retry - 1) * random.uniform(0.75, 1.25)
    if error.retry_after > LONGEST_RETRY_AFTER:
        raise ModelError(f"{error} The provider asks for a wait of {error.retry_after:.0f} s.")
    return error.retry_after * random.uniform(1.0, 1.1)


def _record(run: Run, response: ModelResponse) -> None:
    message = AssistantMessage(tuple(map(_accepted, response.parts)), run.model.name)
    run.journal.add(ModelResponded(message, response.stop, response.usage))


def _accepted(part: Part) -> Part:
    if part.kind == "tool_call":
        arguments = well_formed_json(part.arguments) if part.arguments.strip() else "{}"
        return ToolCall(well_formed(part.name), arguments, mint("call"), part.wire_id, part.native)
    return part if part.text.isascii() else dataclasses.replace(part, text=well_formed(part.text))
