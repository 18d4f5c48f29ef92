"""`Tool`, and the `tool` decorator."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypedDict, TypeVar, Unpack, overload

from pydantic import PydanticUserError

from drover_effect.domain.errors import ConfigError
from drover_effect.domain.quota import require_positive
from drover_effect.domain.schemas import Schema, adapter_of, schema_of
from drover_effect.tools.context import RunContext
from drover_effect.tools.docstrings import describe
from drover_effect.tools.introspection import Unwrapped
from drover_effect.tools.parameters import (
    Arguments,
    Parameters,
    SchemaParameters,
    TypedParameters,
)

if TYPE_CHECKING:
    from drover_effect.tools.code_mode import CodeMode

P = ParamSpec("P")
R = TypeVar("R")

Predicate = Callable[..., bool | Awaitable[bool]]

_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")  # What every provider accepts.


class ToolFlags(TypedDict, total=False):
    """How a tool may be run. See `Tool`."""

    idempotent: bool
    needs_approval: bool | Predicate
    sequential: bool
    timeout: float | None
    precondition: Callable[[RunContext], None] | None


@dataclass(frozen=True, eq=False)
class Tool(Generic[P, R]):
    """A function that a model can call. Make one with `tool`; it can still be called directly.

    Attributes:
        idempotent: Running a call twice does no harm, so it may run again after a crash.
        needs_approval: `True`, or a function of the validated arguments. It takes any of them by
            name, or all as one dict. Unless it returns `False`, the call needs approval.
        sequential: A call runs alone: after the calls before it, and before those after it.
        timeout: Seconds after which a call is cancelled.
        precondition: Given the run's context before its first request. It raises `ConfigError`
            if the tool cannot work there.
    """

    function: Callable[P, R] = field(repr=False)  # A partial's repr shows what it binds.
    name: str
    description: str
    idempotent: bool = False
    needs_approval: bool | Predicate = False
    sequential: bool = False
    timeout: float | None = None
    precondition: Callable[[RunContext], None] | None = field(default=None, repr=False)
    json_schema: Schema | None = field(default=None, repr=False)
    stops_with_run: bool = field(default=False, repr=False)  # By itself, so it is never cancelled.
    code: "CodeMode | None" = field(default=None, repr=False)  # If it runs the model's programs.

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and _NAME.fullmatch(self.name)):
            raise ConfigError(
                f"A tool's name is 1 to 64 letters, digits, '_' or '-', not {self.name!r:.100}. "
                "Give it one with tool(function, name=...)."
            )
        if not isinstance(self.description, str):
            raise ConfigError(f"The description of tool {self.name!r} must be text.")
        flags = (
            self.idempotent,
            self.sequential,
            callable(self.needs_approval) or self.needs_approval,
        )
        if not all(isinstance(flag, bool) for flag in flags):
            raise ConfigError(f"The flags of tool {self.name!r} must be True or False.")
        require_positive(f"The timeout of tool {self.name!r}", self.timeout)
        if self._unwrapped.is_generator:
            raise ConfigError(f"Tool {self.name!r} is a generator. Return its result instead.")
        # Otherwise `help` and `functools.wraps` would find the docstring of this class.
        vars(self).update(__name__=self.name, __doc__=self._unwrapped.doc)
        # Local types can only be found now. A method, or a type defined later, waits for the spec.
        if not self._is_unbound:
            with contextlib.suppress(_Undefined):
                self.parameters  # noqa: B018

    @classmethod
    def from_schema(
        cls,
        name: str,
        description: str,
        json_schema: Schema,
        function: Callable[..., Any],
        **flags: Unpack[ToolFlags],
    ) -> "Tool[..., Any]":
        """A tool with a given schema. `function` gets the arguments as one dict.

        drover checks that they are an object with the `required` keys, and no more.
        """
        if json_schema is None:
            raise ConfigError("A tool's JSON Schema must be a dict that describes an object.")
        return _make(function, name, description, json_schema=json_schema, **flags)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    @property
    def __wrapped__(self) -> Callable[P, R]:
        return self.function

    def __get__(self, instance: object, owner: type | None = None) -> "Tool[..., R]":
        """On a method, each instance's tool calls that instance."""
        if instance is None or not self._is_unbound:
            return self
        return dataclasses.replace(self, function=self.function.__get__(instance, owner))

    @functools.cached_property
    def _unwrapped(self) -> Unwrapped:
        return Unwrapped(self.function)

    @property
    def _is_unbound(self) -> bool:
        return [p.name for p in self._unwrapped.parameters[:1]] in (["self"], ["cls"])

    @property
    def is_async(self) -> bool:
        return self._unwrapped.is_async

    @functools.cached_property
    def parameters(self) -> Parameters:
        if self._is_unbound:
            raise ConfigError(f"Tool {self.name!r} is a method. Take it from an instance.")
        try:
            if self.json_schema is not None:
                return SchemaParameters(self._unwrapped, self.json_schema)
            return TypedParameters(self._unwrapped, describe(self._unwrapped.doc)[1])
        except NameError as error:
            raise _Undefined(
                f"An annotation of tool {self.name!r} cannot be resolved: {error}. "
                "Define or import that type at run time, at the top of the module."
            ) from None

    @functools.cached_property
    def returns(self) -> Schema:
        """The schema of its result as JSON, or `{}` if its annotation gives none."""
        try:
            return schema_of(adapter_of(self._unwrapped.returns), "serialization")
        except (NameError, PydanticUserError):
            return {}

    def approval_check(self, arguments: Arguments) -> Callable[[], Any]:
        """The `needs_approval` function, ready to call with these arguments."""
        assert callable(self.needs_approval)
        wanted = Unwrapped(self.needs_approval).parameters
        known = {*arguments, *self.parameters.schema["properties"], *self.parameters.hidden}
        if any(p.kind is p.VAR_KEYWORD for p in wanted):
            return functools.partial(self.needs_approval, **arguments)
        if len(wanted) == 1 and wanted[0].name not in known:
            return functools.partial(self.needs_approval, dict(arguments))
        named = {p.name: arguments[p.name] for p in wanted if p.name in arguments}
        return functools.partial(self.needs_approval, **named)


class _Undefined(ConfigError):
    pass


@overload
def tool(
    function: Callable[P, R],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    **flags: Unpack[ToolFlags],
) -> Tool[P, R]: ...


@overload
def tool(
    *, name: str | None = None, description: str | None = None, **flags: Unpack[ToolFlags]
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...


def tool(
    function: Any = ...,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    **flags: Unpack[ToolFlags],
) -> Any:
    """Make a `Tool` from a function, sync or async, as `@tool`, `@tool(...)` or `tool(f, ...)`.

    The annotations give the schema, and the docstring the descriptions. `Tool` lists the flags.
    """
    if function is ...:
        return functools.partial(tool, name=name, description=description, **flags)
    return _make(function, name, description, **flags)


def _make(function: Any, name: str | None, description: str | None, **flags: Any) -> Tool[..., Any]:
    if not callable(function):
        raise ConfigError(f"A tool must be a function or another callable, not {function!r:.80}.")
    inner = Unwrapped(function)
    # A partial or a decorator around a tool must not drop its flags, least of all an approval.
    base = next((layer for layer in inner.layers if isinstance(layer, Tool)), None)
    if name is None:
        name = base.name if base else inner.name
    if description is None:
        description = base.description if base else describe(inner.doc)[0]
    if base is None:
        return Tool(function, name, description, **flags)
    function = base.function if function is base else function
    return dataclasses.replace(base, function=function, name=name, description=description, **flags)
