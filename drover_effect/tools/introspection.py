"""Looking through partials, methods, decorators and callable objects at the function inside."""

import functools
import inspect
import sys
import typing
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from drover_effect.domain.errors import ConfigError
from drover_effect.domain.schemas import enclosing_names
from drover_effect.tools.context import RunContext, Service

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
# A linter moves these imports under TYPE_CHECKING, since only annotations use them.
_OURS = {"RunContext": RunContext, "Service": Service}


class Unwrapped:
    """A callable's name, docstring and open parameters. `bound` names those already filled."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.bound: set[str] = set()
        self._skipped = 0
        self._signed: Any = None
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
        return inspect.cleandoc(next(filter(None, map(_written_doc, first + self._named)), ""))

    @property
    def _named(self) -> list[Any]:
        return [
            x for x in self.layers if hasattr(x, "__name__") or type(x) is not functools.partial
        ]

    def _peel(self, layer: Any) -> Any:
        if isinstance(layer, functools.partial):
            self._skipped += 0 if self._signed else len(layer.args)
            self.bound |= layer.keywords.keys()
            return layer.func
        if inspect.ismethod(layer):
            self._skipped += 0 if self._signed else 1
            return layer.__func__
        if inspect.isclass(layer):
            return None
        if not self._signed and getattr(layer, "__signature__", None):
            self._signed = layer  # It speaks for the parameters of all that is inside it.
        if hasattr(layer, "__wrapped__"):
            return layer.__wrapped__
        return None if inspect.isroutine(layer) else layer.__call__

    @functools.cached_property
    def parameters(self) -> list[inspect.Parameter]:
        """The parameters that a caller may still fill."""
        every = list(_signature(self._signed or self._inner).parameters.values())
        self.bound |= {p.name for p in every[: self._skipped] if p.kind in _POSITIONAL}
        return [p for p in every if p.name not in self.bound and p.kind is not p.VAR_POSITIONAL]

    def annotation(self, parameter: inspect.Parameter) -> Any:
        """The parameter's type, resolved. Raises `NameError` if it is not defined."""
        return self._resolved(parameter.annotation)

    @property
    def returns(self) -> Any:
        """The type of its result, likewise."""
        return self._resolved(_signature(self._signed or self._inner).return_annotation)

    def _resolved(self, annotation: Any) -> Any:
        written = Any if annotation is inspect.Parameter.empty else annotation
        holder = SimpleNamespace(__annotations__={"it": written})
        module = getattr(self._inner, "__globals__", None) or getattr(
            inspect.getmodule(self._inner), "__dict__", {}
        )
        names = {name: kind for name, kind in _OURS.items() if name not in module}
        names |= enclosing_names(self._inner)
        for method in filter(inspect.ismethod, self.layers):
            owner = method.__self__ if inspect.isclass(method.__self__) else type(method.__self__)
            for base in reversed(owner.__mro__):
                names |= {n: v for n, v in vars(base).items() if inspect.isclass(v)}
        return typing.get_type_hints(holder, module, names, include_extras=True)["it"]


def is_async(function: Callable[..., Any]) -> bool:
    """Whether calling `function` only makes a coroutine, and so needs no thread."""
    return Unwrapped(function).is_async


def _has_code(layer: Any) -> bool:
    if isinstance(layer, functools.partial) or inspect.ismethod(layer):
        return False
    return inspect.isfunction(layer) or hasattr(layer, "__wrapped__")


def _written_doc(layer: Any) -> str:
    """A dataclass makes up a docstring from its fields, whose defaults may be secrets."""
    doc: str = layer.__doc__ or ""
    owner = layer if inspect.isclass(layer) else type(layer)
    return "" if doc.startswith(f"{owner.__name__}(") else doc


def _signature(function: Any) -> inspect.Signature:
    try:
        if sys.version_info >= (3, 14):
            from annotationlib import Format

            return inspect.signature(function, annotation_format=Format.FORWARDREF)
        return inspect.signature(function)
    except ValueError:
        raise ConfigError(f"{function!r:.80} has no signature. Wrap it in a function.") from None
