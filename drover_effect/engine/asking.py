"""Asking a model, and asking again or asking another when that can help."""

import dataclasses
from collections.abc import Awaitable, Callable
from typing import Any

import anyio

from drover_effect.domain.errors import ConfigError, ModelError, PluginError
from drover_effect.domain.messages import Part
from drover_effect.domain.records import ModelRetried
from drover_effect.domain.settings import ModelSettings
from drover_effect.domain.usage import Usage
from drover_effect.engine.costs import with_cost
from drover_effect.engine.responses import believable, require_storable
from drover_effect.engine.routes import Fallback, Route, StandIn
from drover_effect.engine.run import Run
from drover_effect.engine.wrapping import plugin_error
from drover_effect.plugins.hooks import nested
from drover_effect.plugins.plugin import ModelCall, Plugin
from drover_effect.ports.model import Deltas, ModelRequest, ModelResponse


async def ask(
    run: Run,
    request_with: Callable[[ModelSettings], ModelRequest],
    deltas: Deltas,
    on_overflow: Callable[[], Awaitable[bool]] | None = None,
) -> tuple[Route, ModelResponse] | None:
    """A response and its route. `None` if a stop cut it short, or `on_overflow` made room."""
    fallback = Fallback(run.stand_in.ahead_of(run.routes) if run.stand_in else run.routes)
    while True:
        await run.journal.commit()
        route = fallback.route
        try:
            with run.control.cut_by_any_stop() as scope:
                if fallback.delay:
                    await anyio.sleep(fallback.delay)
                if not scope.cancel_called:
                    respond = _inside_plugins if run.hooks.around_model else _respond
                    response = await respond(run, route, request_with(route.settings), deltas)
                    if fallback.failures:
                        run.stand_in = StandIn(route)
                    return route, response
            return None
        except ConfigError as error:
            if route is run.routes[0]:
                raise
            failure = ModelError(str(error))  # What only a backup cannot take must not end the run.
        except ModelError as error:
            failure = error
        if (failure.context_exceeded and on_overflow and await on_overflow()) or run.control.stop:
            return None
        fallback.move_on(failure)
        run.journal.add(ModelRetried(fallback.failures, str(failure), fallback.delay))


async def _respond(run: Run, route: Route, request: ModelRequest, deltas: Deltas) -> ModelResponse:
    try:
        response = await route.model.respond(request, deltas)
    except (ModelError, ConfigError):
        raise
    except (Exception, SystemExit) as error:
        name = type(error).__name__
        raise ModelError(f"{route.model.name} raised {name}. See the 'drover' logger.") from error
    for part in response.parts:
        require_storable(part, route.model.name)
    return _paid_for(run, route, response)


def _paid_for(run: Run, route: Route, response: ModelResponse) -> ModelResponse:
    usage = with_cost(believable(response.usage), route)
    run.meter.spend(0, usage)
    return ModelResponse(response.parts, response.stop, usage)


async def _inside_plugins(
    run: Run, route: Route, request: ModelRequest, deltas: Deltas
) -> ModelResponse:
    async def innermost(request: ModelRequest) -> ModelResponse:
        if not isinstance(request, ModelRequest):
            raise PluginError("around_model must give proceed a ModelRequest.")
        response = await _respond(run, route, request, deltas)
        run.unreported = run.unreported + response.usage if run.unreported else response.usage
        return response

    async def layer(plugin: Plugin, proceed: Any, request: ModelRequest) -> ModelResponse:
        try:
            call = ModelCall(run.context, route.model.name, request)
            response = await plugin.around_model(call, proceed)
        except (ModelError, ConfigError):
            raise
        except (Exception, SystemExit) as error:
            raise plugin_error(run, plugin, "around_model", error) from error
        if not _is_response(response):
            name = plugin.name
            raise PluginError(f"around_model of plugin {name!r} gave no valid ModelResponse.")
        return response

    own = dataclasses.replace(request, messages=tuple(request.messages))  # Not the run's list.
    response: ModelResponse = await nested(run.hooks.around_model, layer, innermost)(own)
    if spent := run.unreported:  # What the model used counts, whatever became of its responses.
        run.unreported = None
        return dataclasses.replace(response, usage=spent)
    if response.usage.total_tokens:
        return _paid_for(run, route, response)
    return dataclasses.replace(response, usage=Usage(cost_usd=0.0))


def _is_response(value: object) -> bool:
    match value:
        case ModelResponse(list(parts) | tuple(parts), "end" | "length" | "refusal", Usage()):
            return all(isinstance(part, Part) for part in parts)
    return False
