"""Looking through partials, methods, decorators and callable objects at the function inside."""

import functools
import inspect
import sys
import typing
from collections.abc import Callable
from types import FrameType, SimpleNamespace
from typing import Any

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Unwrapped:
    """A callable's name, docstring and open parameters. `bound` names those already filled."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.bound: set[str] = set()
        self._skipped = 0
        self.layers: list[Any] = [function]
        while (inner := self._peel(self.layers[-1])) is not None:
            self.layers.append(inner)
        self._inner = self.layers[-1]
        # What a call returns is up to the outermost code, whatever that wraps.
        code = next(filter(_has_code, self.layers), self._inner)
        self.is_async = inspect.iscoroutinefunction(code)
        self.is_generator = inspect.isgeneratorfunction(code) or inspect.isasyncgenfunction(code)

    @property
    def name(self) -> str:
        named = self._named[0]
        return str(getattr(named, "__name__", type(named).__name__))

    @property
    def doc(self) -> str:
        """The outermost docstring, but that of `__call__` before its class's."""
        first = [layer for layer in self._named if getattr(layer, "__name__", "") == "__call__"]
        return inspect.cleandoc(next((x.__doc__ for x in first + self._named if x.__doc__), ""))

    @property
    def _named(self) -> list[Any]:
        return [
            x for x in self.layers if hasattr(x, "__name__") or type(x) is not functools.partial
        ]

    def _peel(self, layer: Any) -> Any:
        if isinstance(layer, functools.partial):
            self._skipped += len(layer.args)
            self.bound |= layer.keywords.keys()
            return layer.func
        if inspect.ismethod(layer):
            self._skipped += 1
            return layer.__func__
        if hasattr(layer, "__signature__") or inspect.isclass(layer):
            return None
        if hasattr(layer, "__wrapped__"):
            return layer.__wrapped__
        return None if inspect.isroutine(layer) else layer.__call__

    @functools.cached_property
    def parameters(self) -> list[inspect.Parameter]:
        """The parameters that a caller may still fill."""
        every = list(_signature(self._inner).parameters.values())
        self.bound |= {p.name for p in every[: self._skipped] if p.kind in _POSITIONAL}
        return [p for p in every if p.name not in self.bound and p.kind is not p.VAR_POSITIONAL]

    def annotations(self) -> dict[str, Any]:
        """The open parameters' types, resolved. Raises `NameError` for one that is not defined."""
        written = {
            p.name: Any if p.annotation is p.empty else p.annotation for p in self.parameters
        }
        holder = SimpleNamespace(__annotations__=written)
        module = getattr(self._inner, "__globals__", None) or getattr(
            inspect.getmodule(self._inner), "__dict__", {}
        )
        try:
            return typing.get_type_hints(holder, module, {}, include_extras=True)
        except NameError:
            return typing.get_type_hints(holder, module, _locals_in(module), include_extras=True)


def is_async(function: Callable[..., Any]) -> bool:
    """Whether calling `function` only makes a coroutine, and so needs no thread."""
    return Unwrapped(function).is_async


def _has_code(layer: Any) -> bool:
    if isinstance(layer, functools.partial) or inspect.ismethod(layer):
        return False
    return inspect.isfunction(layer) or hasattr(layer, "__wrapped__")


def _signature(function: Any) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def _locals_in(module: dict[str, Any]) -> dict[str, Any]:
    """The local names of that module's callers, where a postponed annotation's type may be."""
    names: dict[str, Any] = {}
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals is module and frame.f_locals is not module:
            names = {**frame.f_locals, **names}
        frame = frame.f_back
    return names
