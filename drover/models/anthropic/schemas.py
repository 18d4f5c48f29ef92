"""Schemas in the two dialects that the API accepts: a loose one for tools, a strict for output."""

import re
from typing import Any

from drover.models.http.dialects import dialect
from drover_effect import Schema, dump_json, rewrite_schema

_PARAMETER = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_FORMATS = frozenset(
    {"date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid"}
)
_INEXPRESSIBLE = frozenset({"allOf", "not", "if", "prefixItems", "patternProperties"})
_MOST = {"optional": 24, "unions": 16, "nodes": 2000}  # The last bounds our own work.


@dialect
def tool_schema(schema: Schema) -> Schema:
    """What the API refuses at the root goes into the description, where the model still sees it."""
    root: Schema = rewrite_schema(schema, _in_current_draft)
    moved: Schema = {key: root.pop(key) for key in ("anyOf", "oneOf", "allOf") if key in root}
    properties = root.get("properties") or {}
    if odd := {name: node for name, node in properties.items() if not _PARAMETER.fullmatch(name)}:
        required = root.get("required", [])
        moved |= {"properties": odd, "required": [name for name in required if name in odd]}
        root["properties"] = {name: node for name, node in properties.items() if name not in odd}
        root["required"] = [name for name in required if name not in odd]
    if moved:
        root.pop("additionalProperties", None)
        note = f"The arguments must also fit this schema: {dump_json(moved).decode()}"
        root["description"] = f"{root.get('description', '')}\n\n{note}".lstrip()
    return root


def _in_current_draft(node: Schema) -> Schema:
    """The API checks against draft 2020-12, and MCP servers often write older ones."""
    node.pop("$schema", None)
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
    if isinstance(node.get("required"), bool):
        del node["required"]
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and bound in node:
            node[exclusive] = node.pop(bound)
    return node


@dialect
def output_schema(schema: Schema) -> Schema | None:
    """`None` if forcing it would rule out valid answers. Bounds are left to the engine to check."""
    try:
        return _Strict(schema.get("$defs", {})).of(schema)
    except _InexpressibleError:
        return None


class _InexpressibleError(Exception):
    pass


class _Strict:
    """One translation, which counts what the API limits."""

    def __init__(self, definitions: Schema) -> None:
        self._definitions = definitions
        self._left = dict(_MOST)

    def of(self, node: Any, within: tuple[str, ...] = ()) -> Schema:
        self._spend("nodes")
        if not isinstance(node, dict) or node.keys() & _INEXPRESSIBLE:
            raise _InexpressibleError
        return self._shape(node, within) | {k: node[k] for k in ("description",) if k in node}

    def _shape(self, node: Schema, within: tuple[str, ...]) -> Schema:
        match node:
            case {"$ref": str(reference)} if reference not in within:
                target = self._definitions.get(reference.removeprefix("#/$defs/"))
                return self.of(target, (*within, reference))
            case {"anyOf": options} | {"oneOf": options} if "properties" not in node:
                self._spend("unions")
                return {"anyOf": [self.of(option, within) for option in options]}
            case {"enum": _} | {"const": _}:
                if all(_is_scalar(value) for value in node.get("enum", [node.get("const")])):
                    # The values imply the type, and a list of types beside them is refused.
                    return {key: node[key] for key in ("enum", "const") if key in node}
            case {"type": "object", "properties": dict(named)} if named and _is_record(node):
                required = [name for name in node.get("required", ()) if name in named]
                self._spend("optional", len(named) - len(required))
                return {
                    "type": "object",
                    "properties": {name: self.of(item, within) for name, item in named.items()},
                    "required": required,
                    "additionalProperties": False,
                }
            case {"type": "array", "items": items}:
                least = {"minItems": 1} if node.get("minItems") else {}
                return {"type": "array", "items": self.of(items, within), **least}
            case {"type": "string", "format": str(format)} if format in _FORMATS:
                return {"type": "string", "format": format}
            case {"type": "string" | "integer" | "number" | "boolean" | "null" as kind}:
                return {"type": kind}
        raise _InexpressibleError

    def _spend(self, what: str, count: int = 1) -> None:
        self._left[what] -= count
        if self._left[what] < 0:
            raise _InexpressibleError


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, dict | list)


def _is_record(node: Schema) -> bool:
    """Whether its `properties` are all the keys that mean anything."""
    return node.get("additionalProperties", False) is False and not node.keys() & {"anyOf", "oneOf"}
