"""One service, typed by what it provides and what it needs."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Coroutine
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Never, TypeAlias, overload

from typing_extensions import TypeForm, TypeVar

from drover_effect.layers.context import name_of
from drover_effect.layers.recipe import Recipe, read_recipe

Out = TypeVar("Out")
Needs = TypeVar("Needs", covariant=True, default=Never)

if TYPE_CHECKING:
    T = TypeVar("T")
    A = TypeVar("A")
    B = TypeVar("B")
    C = TypeVar("C")
    D = TypeVar("D")
    Async: TypeAlias = AsyncIterator[T] | Coroutine[Any, Any, T]


@dataclass(frozen=True, slots=True, repr=False)
class Layer(Generic[Out, Needs]):
    """Builds the service `Out` from the services in the union `Needs`, and releases it.

    Make one with `Layer.value` or `Layer.of`, and open it in a `Stack`.
    """

    recipe: Recipe

    @staticmethod
    def value(key: TypeForm[T], value: T) -> Layer[T, Never]:
        """Provide a ready `value` under `key`. It needs nothing, and is never released."""
        return Layer(Recipe(provides=key, needs=(), build=lambda: value))

    # The longest come first, so that a parameter with a default still counts as a need.
    # mypy calls the `...` forms unreachable, yet picks them for five parameters or more.
    @overload
    @staticmethod
    def of(factory: Callable[[A, B, C, D], Async[T]]) -> Layer[T, A | B | C | D]: ...
    @overload
    @staticmethod
    def of(factory: Callable[[A, B, C], Async[T]]) -> Layer[T, A | B | C]: ...
    @overload
    @staticmethod
    def of(factory: Callable[[A, B], Async[T]]) -> Layer[T, A | B]: ...
    @overload
    @staticmethod
    def of(factory: Callable[[A], Async[T]]) -> Layer[T, A]: ...
    @overload
    @staticmethod
    def of(factory: Callable[[], Async[T]]) -> Layer[T, Never]: ...
    @overload
    @staticmethod
    def of(factory: Callable[..., Async[T]]) -> Layer[T, Any]: ...  # type: ignore[overload-cannot-match]
    @overload
    @staticmethod
    def of(factory: Callable[[A, B, C, D], T]) -> Layer[T, A | B | C | D]: ...
    @overload
    @staticmethod
    def of(factory: Callable[[A, B, C], T]) -> Layer[T, A | B | C]: ...
    @overload
    @staticmethod
    def of(factory: Callable[[A, B], T]) -> Layer[T, A | B]: ...
    @overload
    @staticmethod
    def of(factory: Callable[[A], T]) -> Layer[T, A]: ...
    @overload
    @staticmethod
    def of(factory: Callable[[], T]) -> Layer[T, Never]: ...
    @overload
    @staticmethod
    def of(factory: Callable[..., T]) -> Layer[T, Any]: ...  # type: ignore[overload-cannot-match]
    @staticmethod
    def of(factory: Callable[..., Any]) -> Layer[Any, Any]:
        """Provide what `factory` is annotated to return, built from its parameters' types.

        The factory is a function, an async function, or an async generator that yields once:

            @Layer.of
            async def db(config: Config) -> AsyncIterator[Db]:
                async with connect(config.url) as connection:
                    yield Db(connection)

        The code after `yield` is the release. It runs however the stack is left, and does not
        see the body's exception. A plain function runs on the event loop, so it must not block.
        Type checkers follow up to four positional parameters; more are checked on opening.
        """
        return Layer(read_recipe(factory))

    def __repr__(self) -> str:
        return f"Layer({name_of(self.recipe.provides)})"
