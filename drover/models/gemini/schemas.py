"""JSON Schemas in Gemini's dialect."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import unquote

from drover.models.http.dialects import dialect
from drover_effect import Schema, dump_json, rewrite_schema

_ENFORCED = frozenset(
    {"$defs", "$ref", "type", "title", "description", "enum", "minimum", "maximum", "anyOf"}
    | {"oneOf", "items", "prefixItems", "properties", "additionalProperties", "required"}
)
_SHAPING = frozenset({"allOf", "if", "patternProperties", "dependentSchemas", "definitions"})
_MOST_CHOICES = 100  # A long enum is refused as having too many states.


@dialect
def tool_schema(schema: Schema) -> Schema:
    """The schema as it was written, less the few shapes that make Gemini refuse a request."""
    if isinstance(target := _target(schema, schema.get("$ref")), dict):
        del schema["$ref"]
        schema = target | schema
    root: Schema = rewrite_schema({"type": "object"} | schema, _accepted)
    for node in _references(root):
        if _target(root, node["$ref"]) is None:
            del node["$ref"]
    for node in _loops(root, _required_references):
        node.pop("$ref", None)
    return root


@dialect
def answer_schema(schema: Schema) -> Schema | None:
    """`None` if forcing the schema could keep the model from some valid answer."""
    if _loops(schema, _references):  # Gemini unrolls recursion to a few levels only.
        return None
    schema = tool_schema(schema)
    if not all(map(_can_be_forced, _nodes(schema))):
        return None
    forced: Schema = rewrite_schema(schema, _enforced)
    return forced


def _accepted(node: Schema) -> Schema:
    node.pop("$schema", None)
    if type(node.get("const")) in (str, int, float):
        node["enum"] = [node.pop("const")]
    if any(type(value) not in (str, int, float) for value in node.get("enum", ())):
        note = f"One of: {dump_json(node.pop('enum')).decode()}"  # So the model still sees them.
        node["description"] = f"{node.get('description', '')}\n\n{note}".lstrip()
    required = node.pop("required", None)
    if isinstance(required, list):
        node["required"] = [name for name in required if name in (node.get("properties") or ())]
    for bound in ("exclusiveMinimum", "exclusiveMaximum"):  # Flags, in the old drafts.
        if isinstance(node.get(bound), bool):
            del node[bound]
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
    if "$ref" in node and len(node) > 1:  # A reference must stand alone.
        node["anyOf"] = [{"$ref": node.pop("$ref")}]
    return node


def _can_be_forced(node: Schema) -> bool:
    """Where a schema leaves the shape open, a forced answer tends to come back empty."""
    if node.keys() & _SHAPING or len(node.get("enum", ())) > _MOST_CHOICES:
        return False
    if node.get("type") == "object":
        others = node.get("additionalProperties")
        return others is not True and bool(others or node.get("properties"))
    return bool(node.keys() & {"type", "$ref", "enum", "anyOf", "oneOf"})


def _enforced(node: Schema) -> Schema:
    """Other limits are left to validation. Those on a list's length soon have too many states."""
    kept = set(_ENFORCED)
    if "prefixItems" in node:
        kept |= {"minItems", "maxItems"}
    if node.get("format") in ("date-time", "date", "time"):
        kept.add("format")
    return {keyword: value for keyword, value in node.items() if keyword in kept}


def _nodes(schema: Any) -> Iterator[Schema]:
    """Every node itself, not a copy."""
    if isinstance(schema, list):
        for item in schema:
            yield from _nodes(item)
    elif isinstance(schema, dict):
        yield schema
        for keyword in ("properties", "patternProperties", "$defs", "definitions"):
            yield from _nodes(list((schema.get(keyword) or {}).values()))
        for keyword in ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"):
            yield from _nodes(schema.get(keyword))


def _references(schema: Any) -> list[Schema]:
    return [node for node in _nodes(schema) if "$ref" in node]


def _required_references(node: Any) -> list[Schema]:
    """Those behind neither an optional property nor a list that may be empty."""
    if isinstance(node, list):
        return [found for item in node for found in _required_references(item)]
    if not isinstance(node, dict):
        return []
    if "$ref" in node:
        return [node]
    inner = [node.get("properties", {}).get(name) for name in node.get("required", ())]
    inner += map(node.get, ("prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"))
    return _required_references([inner, node.get("minItems") and node.get("items")])


def _loops(root: Schema, references_in: Callable[[Any], Iterable[Schema]]) -> list[Schema]:
    """The references that lead back to a definition that they are within."""
    closing, seen = [], set()

    def follow(node: Schema, path: tuple[str, ...]) -> None:
        if (pointer := node["$ref"]) in path:
            closing.append(node)
        elif pointer not in seen:
            seen.add(pointer)
            for inner in references_in(_target(root, pointer)):
                follow(inner, (*path, pointer))

    for node in _references(root):
        follow(node, ())
    return closing


def _target(root: Schema, pointer: Any) -> Any:
    """What a reference points to in this schema, or `None`."""
    start, *steps = unquote(str(pointer)).split("/")
    found: Any = root if start == "#" else None
    for step in steps:
        within = {str(n): item for n, item in enumerate(found)} if type(found) is list else found
        name = step.replace("~1", "/").replace("~0", "~")
        found = within.get(name) if isinstance(within, dict) else None
    return found
