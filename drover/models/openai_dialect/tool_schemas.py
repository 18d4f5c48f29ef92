"""A tool's parameters, as OpenAI takes them when they are not strict."""

from drover.models.http.dialects import dialect
from drover_effect import Schema, rewrite_schema


@dialect
def tool_schema(schema: Schema) -> Schema:
    """OpenAI wants a plain object at the root. This only loosens: the tool checks its input."""
    properties: Schema = {}
    for keyword in ("allOf", "anyOf", "oneOf"):
        for branch in schema.pop(keyword, ()):
            if isinstance(branch, dict):
                for name, option in branch.get("properties", {}).items():
                    properties.setdefault(name, {"anyOf": []})["anyOf"].append(option)
    properties = {n: p["anyOf"][0] if len(p["anyOf"]) == 1 else p for n, p in properties.items()}
    root = {
        keyword: value
        for keyword, value in schema.items()
        if keyword not in ("enum", "const", "not")
    }
    root |= {"type": "object", "properties": properties | schema.get("properties", {})}
    accepted: Schema = rewrite_schema(root, _with_items)
    return accepted


def _with_items(node: Schema) -> Schema:
    """OpenAI refuses an array with no `items`, which is how a tuple is written."""
    kind = node.get("type")
    if "items" not in node and "array" in (kind if isinstance(kind, list) else [kind]):
        closed = node.get("prefixItems") and node.get("maxItems") == len(node["prefixItems"])
        node["items"] = {"anyOf": node["prefixItems"]} if closed else {}
    return node
