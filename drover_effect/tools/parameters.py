"""A tool's parameters: the schema that the model sees, and the call that its arguments make."""

import functools
import inspect
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Annotated, Any, Union, cast, get_args, get_origin

from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter
from pydantic.fields import FieldInfo
from typing_extensions import TypedDict

from drover_effect.domain.errors import ConfigError
from drover_effect.domain.schemas import Schema, schema_of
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
        self._types = function.annotations()
        self._contexts = [name for name, kind in self._types.items() if _is_context(kind)]
        self.services = {
            name: get_args(kind)[0]
            for name, kind in self._types.items()
            if get_origin(kind) is Annotated and SERVICE_MARK in get_args(kind)[1:]
        }
        self._positional = [p.name for p in function.parameters if p.kind is p.POSITIONAL_ONLY]
        supplied = {*self._contexts, *self.services}
        self._open = [p for p in function.parameters if p.name not in supplied]
        self.hidden = supplied | function.bound

    def validate(self, source: str) -> Arguments:
        """The arguments in a call's JSON. Raises `Invalid`."""
        raise NotImplementedError

    def bind(
        self, function: Callable[..., Any], arguments: Arguments, context: RunContext
    ) -> Callable[[], Any]:
        """The call, ready to make."""
        named = {**arguments, **dict.fromkeys(self._contexts, context)}
        for name, key in self.services.items():
            named[name] = context.services[key]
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
        shape.__pydantic_config__ = ConfigDict(extra="allow" if rest else "forbid")
        try:
            self._adapter: TypeAdapter[Arguments] = TypeAdapter(shape)
            self.schema = schema_of(self._adapter)
        except PydanticUserError as error:
            raise ConfigError(
                f"A parameter of tool {function.name!r} has no JSON Schema. If the model should "
                "not fill it, annotate it Service[...] or bind it with functools.partial. "
                + str(error).partition(". Set `")[0].partition("\n")[0]
            ) from error
        self.schema.pop("title", None)

    def validate(self, source: str) -> Arguments:
        arguments = validated(self._adapter.validate_json, source)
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
        if not self._open or self._open[0].kind is inspect.Parameter.VAR_KEYWORD:
            raise ConfigError(f"{function.name!r} must take the arguments as one dict.")
        try:
            self.schema = {"type": "object", "properties": {}} | parse_json(dump_json(schema))
        except ValueError as error:
            raise ConfigError(f"A tool's JSON Schema must be plain JSON: {error}") from None

    def validate(self, source: str) -> Arguments:
        try:
            arguments = parse_json(source)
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


def _is_context(annotation: Any) -> bool:
    if get_origin(annotation) in (Union, UnionType):
        return set(get_args(annotation)) == {RunContext, NoneType}
    return annotation is RunContext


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
