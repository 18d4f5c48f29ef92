"""Asking a model, and asking again or asking another when that can help."""

import dataclasses
from collections.abc import Awaitable, Callable
from typing import Any

import anyio

from drover_effect.domain.errors import ConfigError, ModelError, PluginError
from drover_effect.domain.records import ModelRetried
from drover_effect.domain.settings import ModelSettings
from drover_effect.engine.costs import with_cost
from drover_effect.engine.routes import Fallback, Route
from drover_effect.engine.run import Run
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
    fallback = Fallback(run.routes)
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
                    usage = with_cost(response.usage, route)
                    run.meter.spend(0, usage)
                    return route, ModelResponse(response.parts, response.stop, usage)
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
        return await route.model.respond(request, deltas)
    except (ModelError, ConfigError):
        raise
    except (Exception, SystemExit) as error:
        name = type(error).__name__
        raise ModelError(f"{route.model.name} raised {name}. See the 'drover' logger.") from error


async def _inside_plugins(
    run: Run, route: Route, request: ModelRequest, deltas: Deltas
) -> ModelResponse:
    async def innermost(request: ModelRequest) -> ModelResponse:
        return await _respond(run, route, request, deltas)

    async def layer(plugin: Plugin, proceed: Any, request: ModelRequest) -> ModelResponse:
        try:
            call = ModelCall(run.context, route.model.name, request)
            response = await plugin.around_model(call, proceed)
        except (ModelError, ConfigError):
            raise
        except (Exception, SystemExit) as error:
            raise PluginError.of(plugin.name, "around_model", error) from error
        if not isinstance(response, ModelResponse):
            raise PluginError(f"around_model of plugin {plugin.name!r} gave no ModelResponse.")
        return response

    own = dataclasses.replace(request, messages=tuple(request.messages))  # Not the run's list.
    response: ModelResponse = await nested(run.hooks.around_model, layer, innermost)(own)
    return response
