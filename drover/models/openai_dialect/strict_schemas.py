"""OpenAI's strict dialect of JSON Schema, in which objects are closed and fields required."""

import re
from collections.abc import Iterator
from typing import Any

from drover.models.http.dialects import dialect
from drover_effect import Schema, dump_json, rewrite_schema

_KEPT = frozenset(
    {"type", "enum", "const", "anyOf", "$ref", "$defs", "title", "description"}
    | {"properties", "required", "additionalProperties", "items", "minItems", "maxItems"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
)
# Without one of these, a schema would ask for another shape, and not merely a looser one.
_SHAPING = frozenset({"allOf", "prefixItems", "patternProperties", "dependentSchemas", "if"})
_HINTS = ("default", "format", "pattern", "minLength", "maxLength", "uniqueItems")
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_BEYOND_PLAIN_REGEX = re.compile(r"\(\?[^:]|\\[1-9pPbBAZz]")

_MOST_LEVELS = 10
_MOST_PROPERTIES = 5000
_MOST_CHOICES = 1000
_MOST_CHARS = 120_000
_LONG_ENUM, _MOST_LONG_ENUM_CHARS = 250, 15_000


class _Inexpressible(Exception):
    pass


@dialect
def strict_schema(schema: Schema) -> Schema | None:
    """`schema` in the dialect, or `None` if a model held to that could not give every answer.

    A field with a default becomes required, and never nullable: the model writes the default
    out. A constraint that the dialect lacks moves to the description, for the engine to check.
    """
    nodes: list[Schema] = []

    def change(node: Schema) -> Schema:
        nodes.append(_strict(node))
        return nodes[-1]

    try:
        rewrite_schema(schema, _require_known_defaults)
        strict: Schema = rewrite_schema(schema, change)
        _require(strict.get("type") == "object" and "anyOf" not in strict)
        targets = {f"#/$defs/{name}": node for name, node in strict.get("$defs", {}).items()}
        _require(_levels(strict, targets, {"#": 0}) <= _MOST_LEVELS and _is_small(nodes))
    except _Inexpressible:
        return None
    return strict


def _require(holds: object) -> None:
    if not holds:
        raise _Inexpressible


def _require_known_defaults(node: Schema) -> Schema:
    """A model that cannot leave a field out must be able to write what that would have meant."""
    for name, field in node.get("properties", {}).items():
        _require(isinstance(field, dict))
        if name not in node.get("required", ()):
            _require("default" in field and (field["default"] is not None or _takes_null(field)))
    return node


def _takes_null(node: Any) -> bool:
    return isinstance(node, dict) and (
        "null" in _types(node) or any(map(_takes_null, node.get("anyOf", ())))
    )


def _types(node: Schema) -> list[str]:
    kind = node.get("type", [])
    return kind if isinstance(kind, list) else [kind]


def _strict(node: Schema) -> Schema:
    if "oneOf" in node:
        _require("anyOf" not in node)
        node["anyOf"] = node.pop("oneOf")
    _require(node.keys() & {"type", "anyOf", "$ref"} and not node.keys() & _SHAPING)
    _require(all(isinstance(child, dict) for child in _children(node)))
    _require(all(map(_is_plain_literal, [*_choices(node), *node.get("properties", ())])))
    if "array" in _types(node):
        _require("items" in node)
    if "object" in _types(node):
        _require("properties" in node and node.get("additionalProperties", False) is False)
        _require(node["properties"].keys() >= set(node.get("required", ())))
        node |= {"required": list(node["properties"]), "additionalProperties": False}
    strict = {key: value for key, value in node.items() if _is_kept(key, value)}
    if lost := [key for key in _HINTS if key in node and key not in strict]:
        hints = ", ".join(f"{key}: {dump_json(node[key]).decode()}" for key in lost)
        strict["description"] = f"{node.get('description', '')} ({hints})".lstrip()
    if "$ref" in strict and len(strict) > 1:  # A reference may have nothing beside it.
        strict["anyOf"] = [{"$ref": strict.pop("$ref")}]
    return strict


def _is_kept(keyword: str, value: Any) -> bool:
    if keyword == "pattern":  # A sampler may match the whole text, where a validator searches it.
        return value[:1] + value[-1:] == "^$" and not _BEYOND_PLAIN_REGEX.search(value)
    return value in _FORMATS if keyword == "format" else keyword in _KEPT


def _is_plain_literal(value: Any) -> bool:
    if isinstance(value, str):
        return value.isprintable() and '"' not in value
    return not isinstance(value, dict | list)


def _choices(node: Schema) -> list[Any]:
    return [node["const"]] if "const" in node else node.get("enum", [])


def _children(node: Schema) -> Iterator[Any]:
    yield from node.get("properties", {}).values()
    yield from node.get("anyOf", ())
    if "items" in node:
        yield node["items"]


def _levels(node: Schema, targets: dict[str, Schema], known: dict[str, int]) -> int:
    if reference := node.get("$ref"):
        _require(reference in known or isinstance(targets.get(reference), dict))
        if reference not in known:
            known[reference] = 0  # Recursion is allowed, and adds no levels.
            known[reference] = _levels(targets[reference], targets, known)
        return known[reference]
    below = max((_levels(child, targets, known) for child in _children(node)), default=0)
    return below + ("properties" in node or "items" in node)


def _is_small(nodes: list[Schema]) -> bool:
    def chars(values: list[Any]) -> int:
        return sum(len(str(value)) for value in values)

    properties = [name for node in nodes for name in node.get("properties", ())]
    definitions = [name for node in nodes for name in node.get("$defs", ())]
    enums = [_choices(node) for node in nodes]
    choices = [choice for enum in enums for choice in enum]
    return (
        len(properties) <= _MOST_PROPERTIES
        and len(choices) <= _MOST_CHOICES
        and chars(properties + definitions + choices) <= _MOST_CHARS
        and all(len(enum) <= _LONG_ENUM or chars(enum) <= _MOST_LONG_ENUM_CHARS for enum in enums)
    )
