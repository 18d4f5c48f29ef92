"""Layers gathered together, to be opened and released as one."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, asynccontextmanager
from inspect import iscoroutine
from typing import Any, Generic, Never

from typing_extensions import TypeVar

from drover_effect.domain.errors import ConfigError
from drover_effect.layers.context import Context, name_of
from drover_effect.layers.graph import build_order
from drover_effect.layers.host import hosted
from drover_effect.layers.layer import Layer
from drover_effect.layers.recipe import Recipe

Out = TypeVar("Out")
Has = TypeVar("Has", contravariant=True, default=Never)


class Stack(Generic[Has]):
    """An immutable set of layers, which provide the services in the union `Has`.

    A later layer for the same key replaces an earlier one, which is how a test swaps in a fake.
    A stack with more services fits where fewer are asked for, so a bare `Stack` accepts any.
    """

    __slots__ = ("_layers",)

    def __init__(self) -> None:
        self._layers: tuple[Layer[Any, Any], ...] = ()

    @staticmethod
    def of(*layers: Layer[Any, Any]) -> Stack[Any]:
        """A stack of layers in any order. Their needs are checked only when it opens."""
        for layer in layers:
            if not isinstance(layer, Layer):
                raise ConfigError(
                    f"A stack takes layers, but got a value of type {name_of(type(layer))}. "
                    "Wrap it in Layer.of or Layer.value."
                )
        stack: Stack[Any] = Stack()
        stack._layers = layers
        return stack

    def add(self, layer: Layer[Out, Has]) -> Stack[Has | Out]:
        """A new stack with `layer` too. A need that this stack lacks is a type error."""
        return Stack.of(*self._layers, layer)

    @asynccontextmanager
    async def open(self, *, release_timeout: float = 5.0) -> AsyncGenerator[Context, None]:
        """Build every service in dependency order, and release them in reverse on leaving.

        A missing or cyclic need is a `ConfigError`, raised before anything is built. If a task
        in a layer's own anyio task group fails, the body is cancelled and that failure is raised.

        Releases run even under cancellation. One that passes `release_timeout` seconds is
        cancelled and fails with `TimeoutError`. As with nested `with` blocks, a failed release
        does not stop the rest, and the last error is raised with the earlier as its `__context__`.
        """
        if not release_timeout > 0:
            raise ConfigError(f"release_timeout must be above zero, not {release_timeout}.")
        recipes = build_order(self._recipes())
        services: dict[object, object] = {}
        async with AsyncExitStack() as hosts:
            for recipe in recipes:
                built = recipe.build(*(services[need] for need in recipe.needs))
                if recipe.owns_resource:
                    host = hosted(name_of(recipe.provides), built, release_timeout)
                    built = await hosts.enter_async_context(host)
                elif iscoroutine(built):
                    built = await built
                services[recipe.provides] = built
            yield Context(services)

    def __repr__(self) -> str:
        return f"Stack({', '.join(map(name_of, self._recipes()))})"

    def _recipes(self) -> dict[object, Recipe]:
        return {layer.recipe.provides: layer.recipe for layer in self._layers}
