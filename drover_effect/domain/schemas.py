"""JSON Schemas: deriving one from a type, and rewriting one node by node."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode

Schema = dict[str, Any]

# Only these keywords hold schemas. Elsewhere, as in `default` or `enum`, a dict is data.
_NAMED = frozenset({"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"})
_NESTED = frozenset(
    {"items", "prefixItems", "contains", "additionalProperties", "propertyNames"}
    | {"anyOf", "oneOf", "allOf", "not", "if", "then", "else"}
)


class _ForModels(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # It would repeat the field's name, at a price in tokens.


def adapter_of(annotation: Any) -> TypeAdapter[Any]:
    """A type's validator. Raises `NameError` if the type refers to one that is not defined."""
    adapter: TypeAdapter[Any] = TypeAdapter(annotation)
    if not adapter.pydantic_complete:  # One local class may name another.
        names = {name: kind for name, kind in enclosing_names().items() if isinstance(kind, type)}
        adapter.rebuild(_types_namespace=names)
    return adapter


def enclosing_names(function: Any = None) -> dict[str, Any]:
    """The local names that a postponed annotation may mean.

    They are those of the running functions that enclose `function` or, with none, of them all.
    """
    path = getattr(function, "__qualname__", "")
    names: dict[str, Any] = {}
    frame: FrameType | None = sys._getframe() if function is None or "<locals>" in path else None
    while frame:
        encloses = function is None or path.startswith(f"{frame.f_code.co_qualname}.<locals>.")
        if encloses and frame.f_locals is not frame.f_globals:
            names = {**frame.f_locals, **names}
        frame = frame.f_back
    return names


def schema_of(adapter: TypeAdapter[Any], mode: JsonSchemaMode = "validation") -> Schema:
    """The schema of a type. A recursive type's own definition is at the root, not a `$ref`."""
    schema = adapter.json_schema(schema_generator=_ForModels, mode=mode)
    if "$ref" in schema:
        schema |= schema["$defs"][schema.pop("$ref").rpartition("/")[2]]
    return schema


def rewrite_schema(schema: Any, change: Callable[[Schema], Schema]) -> Any:
    """A copy of `schema` with `change` applied to each node, innermost first."""
    if isinstance(schema, list):
        return [rewrite_schema(item, change) for item in schema]
    if not isinstance(schema, dict):
        return schema
    node = dict(schema)
    for keyword, value in schema.items():
        if keyword in _NAMED and isinstance(value, dict):
            node[keyword] = {name: rewrite_schema(item, change) for name, item in value.items()}
        elif keyword in _NESTED:
            node[keyword] = rewrite_schema(value, change)
    return change(node)
