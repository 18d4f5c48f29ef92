"""Digests that change when behaviour does, and not when wording or order does."""

import hashlib
import json
from typing import Any

from drover_effect.domain.schemas import Schema, rewrite_schema

_WORDING = frozenset({"title", "description", "examples", "$comment"})
_LOCAL = "#/$defs/"
_DECIMAL_PATTERN = "^(?!^[-+.]*$)"
_FRACTION = {"type": "string", "format": "fraction"}


def digest(value: Any) -> str:
    """SHA-256 over canonical JSON."""
    return hashlib.sha256(_canonical(value).encode()).hexdigest()


def shape_of(schema: Schema | None) -> Any:
    """What a schema accepts. Definitions are numbered in order of use: their names are titles."""
    if schema is None:
        return None
    root = json.loads(_canonical(schema))
    definitions = root.pop("$defs", {})
    used: list[str] = []

    def bare(node: Schema) -> Schema:
        node = _for_any_pydantic({key: node[key] for key in node if key not in _WORDING})
        node.pop("discriminator", None)  # It only repeats the names of definitions.
        if "default" in node:
            node["default"] = _unordered(node["default"])
        for unordered in ("required", "enum", "type", "anyOf", "oneOf"):
            if isinstance(node.get(unordered), list):
                node[unordered] = sorted(node[unordered], key=_canonical)
        if (name := str(node.get("$ref")).removeprefix(_LOCAL)) in definitions:
            if name not in used:
                used.append(name)
            node["$ref"] = used.index(name)
        return node

    shapes = [rewrite_schema(root, bare)]
    for name in used:  # Grows as definitions refer to further ones.
        shapes.append(rewrite_schema(definitions[name], bare))
    return shapes


def _for_any_pydantic(node: Schema) -> Schema:
    """Drops what only some versions of pydantic say of a type, so that an upgrade is no drift."""
    if node.get("additionalProperties") is False:  # Of a dataclass among a tool's parameters.
        del node["additionalProperties"]
    if str(node.get("pattern")).startswith(_DECIMAL_PATTERN):
        del node["pattern"]
    if isinstance(node.get("anyOf"), list) and _FRACTION in node["anyOf"]:
        choices = [choice for choice in node.pop("anyOf") if choice != {"type": "number"}]
        node |= _FRACTION if choices == [_FRACTION] else {"anyOf": choices}
    return node


def _unordered(value: Any) -> Any:
    """Any array in a default may have been a set, whose order differs between processes."""
    if isinstance(value, dict):
        return {key: _unordered(item) for key, item in value.items()}
    return sorted(map(_unordered, value), key=_canonical) if isinstance(value, list) else value


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))
