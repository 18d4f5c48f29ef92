"""How to build one service, as read from a factory's annotations."""

import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, get_args, get_origin, get_type_hints

from drover_effect.domain.errors import ConfigError
from drover_effect.domain.frozen import frozen

_YIELDING = (AsyncIterator, AsyncGenerator)


@frozen
class Recipe:
    """A layer without its static types.

    `build` takes the services in `needs`, in order. It returns an async generator if
    `owns_resource`, and otherwise the service or a coroutine that gives it.
    """

    provides: object
    needs: tuple[object, ...]
    build: Callable[..., Any]
    owns_resource: bool = False


def read_recipe(factory: Callable[..., Any]) -> Recipe:
    """The recipe that a factory's annotations describe, or a `ConfigError` if they do not."""
    if not (inspect.isfunction(factory) or inspect.ismethod(factory)):
        raise _malformed(factory, "is not a function. For a ready service, use Layer.value")
    try:
        hints = get_type_hints(factory, include_extras=True)
    except Exception as error:
        problem = f"has an annotation that does not resolve at module level ({error})"
        raise _malformed(factory, problem) from error

    signature = inspect.signature(factory)
    for name, parameter in signature.parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise _malformed(factory, f"takes a variable {name!r}. Give each need a parameter")
        if name not in hints:
            raise _malformed(factory, f"must annotate {name!r} with the type that it needs")

    def build(*services: object) -> Any:
        call = signature.bind_partial()
        call.arguments.update(zip(signature.parameters, services, strict=True))
        return factory(*call.args, **call.kwargs)

    return Recipe(
        provides=_provided_by(factory, hints.get("return", type(None))),
        needs=tuple(hints[name] for name in signature.parameters),
        build=build,
        owns_resource=inspect.isasyncgenfunction(factory),
    )


def _provided_by(factory: Callable[..., Any], returns: object) -> object:
    origin = get_origin(returns)
    if inspect.isasyncgenfunction(factory):
        if origin not in _YIELDING or not get_args(returns):
            raise _malformed(factory, "yields, so it must be annotated -> AsyncIterator[Service]")
        return get_args(returns)[0]
    is_sync_generator = inspect.isgeneratorfunction(inspect.unwrap(factory))
    if is_sync_generator or origin in (*_YIELDING, Awaitable, Coroutine):
        problem = "must return its service, or be an undecorated `async def` that yields it"
        raise _malformed(factory, problem)
    if returns is type(None):
        raise _malformed(factory, "must annotate its return with the type that it provides")
    return returns


def _malformed(factory: object, problem: str) -> ConfigError:
    # Never the repr: a service passed by mistake may hold secrets.
    name = getattr(factory, "__qualname__", type(factory).__qualname__)
    return ConfigError(f"The layer factory {name} {problem}.")
