"""The JSON Schemas of the HTTP API's bodies and events."""

import inspect
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import ConfigDict, Discriminator, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, JsonSchemaValue
from pydantic_core import PydanticOmit, core_schema

from drover.api.errors import ApiTag
from drover.api.shapes import (
    Decided,
    DecideRequest,
    Identity,
    Overview,
    Resumed,
    ResumeRequest,
    RunList,
    RunView,
    SafetyStop,
    SubmitRequest,
)
from drover_effect import ActionPage, Event

Json = dict[str, Any]

EVENTS: TypeAdapter[Event] = TypeAdapter(
    Annotated[Event, Discriminator("kind")], config=ConfigDict(arbitrary_types_allowed=True)
)
"""Reads an event from its JSON."""

_SCHEMAS = "#/components/schemas/"


@dataclass(frozen=True, slots=True)
class Refusal:
    """`tag` is for programs. `message` names the cause."""

    tag: ApiTag
    message: str


@dataclass(frozen=True, slots=True)
class ErrorBody:
    """The body of every refusal."""

    error: Refusal


def reference(name: str) -> Json:
    return {"$ref": _SCHEMAS + name}


def json_content(shape: type | Json) -> Json:
    return {
        "application/json": {
            "schema": reference(shape.__name__) if isinstance(shape, type) else shape
        }
    }


class _Generator(GenerateJsonSchema):
    def is_instance_schema(self, schema: core_schema.IsInstanceSchema) -> JsonSchemaValue:
        raise PydanticOmit  # A tool's exception is never sent.

    def field_is_required(self, field: Any, total: bool) -> bool:
        return self.mode == "serialization" or super().field_is_required(field, total)

    def dataclass_schema(self, schema: core_schema.DataclassSchema) -> JsonSchemaValue:
        return super().dataclass_schema(schema) | {"description": inspect.getdoc(schema["cls"])}


def schemas() -> Json:
    shapes: dict[JsonSchemaMode, list[type]] = {
        "validation": [SubmitRequest, ResumeRequest, DecideRequest, SafetyStop],
        "serialization": [
            RunView,
            RunList,
            Overview,
            Resumed,
            Decided,
            ActionPage,
            Identity,
            ErrorBody,
        ],
    }
    inputs: list[tuple[str, JsonSchemaMode, TypeAdapter[Any]]] = [
        (shape.__name__, mode, TypeAdapter(shape)) for mode in shapes for shape in shapes[mode]
    ]
    roots, defined = TypeAdapter.json_schemas(
        [*inputs, ("Event", "serialization", EVENTS)],
        ref_template=_SCHEMAS + "{model}",
        schema_generator=_Generator,
    )
    return {**defined["$defs"], "Event": roots["Event", "serialization"]}
