"""A tool's parameters: the schema that the model sees, and the call that its arguments make."""

import functools
import inspect
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Annotated, Any, Union, cast, get_args, get_origin

from pydantic import ConfigDict, Field, PydanticUserError
from pydantic.fields import FieldInfo
from pydantic_core import from_json
from typing_extensions import TypedDict

from drover_effect.domain.errors import ConfigError
from drover_effect.domain.schemas import Schema, adapter_of, schema_of
from drover_effect.domain.text import dump_json, parse_json
from drover_effect.domain.validation import Invalid, validated
from drover_effect.tools.context import SERVICE_MARK, RunContext
from drover_effect.tools.introspection import Unwrapped

Arguments = dict[str, Any]


class Parameters:
    """Sorts a function's parameters into those that the model fills and those that the run does.

    Raises `NameError` while an annotation names a type that is not defined yet.
    """

    schema: Schema

    def __init__(self, function: Unwrapped) -> None:
        self._types = {p.name: self._resolve(function, p) for p in function.parameters}
        self.contexts: list[str] = []
        self.services: dict[str, Any] = {}
        self._optional_services: dict[str, Any] = {}
        for name, written in self._types.items():
            kind = _without_none(written)
            inner, *notes = get_args(kind) if get_origin(kind) is Annotated else [kind]
            if inner is RunContext:
                self.contexts.append(name)
            elif SERVICE_MARK in notes:
                (self.services if kind is written else self._optional_services)[name] = inner
        self._positional = [p.name for p in function.parameters if p.kind is p.POSITIONAL_ONLY]
        supplied = {*self.contexts, *self.services, *self._optional_services}
        self._open = [p for p in function.parameters if p.name not in supplied]
        self.hidden = supplied | function.bound

    def _resolve(self, function: Unwrapped, parameter: inspect.Parameter) -> Any:
        return function.annotation(parameter)

    def validate(self, source: str) -> Arguments:
        """The arguments in a call's JSON. Raises `Invalid`."""
        raise NotImplementedError

    def bind(
        self, function: Callable[..., Any], arguments: Arguments, context: RunContext
    ) -> Callable[[], Any]:
        """The call, ready to make."""
        named = {**arguments, **dict.fromkeys(self.contexts, context)}
        for name, key in self.services.items():
            named[name] = context.services[key]
        for name, key in self._optional_services.items():
            named[name] = context.services[key] if key in context.services else None
        return functools.partial(function, *[named.pop(n) for n in self._positional], **named)


class TypedParameters(Parameters):
    """Parameters that the function's annotations describe."""

    def __init__(self, function: Unwrapped, descriptions: dict[str, str]) -> None:
        super().__init__(function)
        fields = {
            p.name: _field(p, self._types[p.name], descriptions.get(p.name))
            for p in self._open
            if p.kind is not p.VAR_KEYWORD
        }
        rest = [self._types[p.name] for p in self._open if p.kind is p.VAR_KEYWORD]
        extra = {"extra_items": rest[0]} if rest else {}
        shape = cast(Any, TypedDict)("Arguments", fields, **extra)
        # NaN is not above any limit, so it would slip past a `needs_approval` predicate.
        config = ConfigDict(extra="allow" if rest else "forbid", allow_inf_nan=False)
        shape.__pydantic_config__ = config
        try:
            self._adapter = adapter_of(shape)
            self.schema = schema_of(self._adapter)
        except PydanticUserError as error:
            raise ConfigError(
                f"A parameter of tool {function.name!r} has no JSON Schema. If the model should "
                "not fill it, annotate it Service[...] or bind it with functools.partial. "
                + str(error).partition(". Set `")[0].partition("\n")[0]
            ) from error
        self.schema.pop("title", None)

    def validate(self, source: str) -> Arguments:
        arguments: Arguments = validated(self._adapter.validate_json, source)
        # Through **kwargs, a model could otherwise replace what the program bound.
        if overridden := self.hidden & arguments.keys():
            raise Invalid(f"{', '.join(sorted(overridden))}: Extra inputs are not permitted")
        return arguments


class SchemaParameters(Parameters):
    """Parameters that a given schema describes. The function takes them as one dict."""

    def __init__(self, function: Unwrapped, schema: Schema) -> None:
        super().__init__(function)
        if not isinstance(schema, dict) or schema.get("type", "object") != "object":
            raise ConfigError("A tool's JSON Schema must be a dict that describes an object.")
        required = schema.get("required", [])
        if not (isinstance(required, list | tuple) and all(isinstance(n, str) for n in required)):
            raise ConfigError("In a tool's JSON Schema, `required` must be a list of names.")
        named = [p for p in self._open if p.kind is not p.VAR_KEYWORD]
        if not named or any(p.default is p.empty for p in named[1:]):
            raise ConfigError(f"{function.name!r} must take the arguments as one dict.")
        try:
            self.schema = {"type": "object", "properties": {}} | parse_json(dump_json(schema))
        except ValueError as error:
            raise ConfigError(f"A tool's JSON Schema must be plain JSON: {error}") from None

    def _resolve(self, function: Unwrapped, parameter: inspect.Parameter) -> Any:
        try:
            return function.annotation(parameter)
        except NameError:  # Only the types of what the run fills in are needed.
            if any(name in str(parameter.annotation) for name in ("Service[", "RunContext")):
                raise
            return Any

    def validate(self, source: str) -> Arguments:
        try:
            arguments = from_json(source, allow_inf_nan=False)
        except ValueError as error:
            raise Invalid(f"Invalid JSON: {error}") from None
        if not isinstance(arguments, dict):
            raise Invalid("Input should be an object")
        if missing := [name for name in self.schema.get("required", ()) if name not in arguments]:
            raise Invalid("; ".join(f"{name}: Field required" for name in missing))
        return arguments

    def bind(
        self, function: Callable[..., Any], arguments: Arguments, context: RunContext
    ) -> Callable[[], Any]:
        return super().bind(function, {self._open[0].name: arguments}, context)


def _without_none(annotation: Any) -> Any:
    """The `T` of `T | None`. Any other annotation stays as it is."""
    if get_origin(annotation) in (Union, UnionType):
        first, *others = (kind for kind in get_args(annotation) if kind is not NoneType)
        return annotation if others else first
    return annotation


def _field(parameter: inspect.Parameter, annotation: Any, description: str | None) -> Any:
    """The parameter as a field. A description in its own `Field` wins over the docstring's."""
    inner, *notes = get_args(annotation) if get_origin(annotation) is Annotated else [annotation]
    description = next((note for note in notes if isinstance(note, str)), description)
    if description:
        notes.insert(0, Field(description=description))
    if isinstance(parameter.default, FieldInfo):
        notes.append(parameter.default)
    elif parameter.default is not parameter.empty:
        notes.append(Field(default=parameter.default))
    return Annotated[inner, *notes] if notes else inner
