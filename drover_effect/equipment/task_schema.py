"""What a model is told of the `task` tool."""

from collections.abc import Mapping
from typing import Any

from drover_effect.domain.schemas import Schema, rewrite_schema
from drover_effect.domain.spec import AgentSpec

Agents = Mapping[str, AgentSpec[Any, Any]]


def description(agents: Agents) -> str:
    lines = [
        f"- {name}: {spec.description or 'No description.'}"
        + (" Its prompt is JSON: see the schema." if spec.derived.input.schema else "")
        for name, spec in agents.items()
    ]
    return (
        "Hand a task to another agent, and get its answer. It sees only the prompt, so say there "
        "all that it needs. Several calls at once run in parallel. The agents:\n" + "\n".join(lines)
    )


def parameters(agents: Agents) -> Schema:
    """`prompt` is text, or the input type of any agent that has one."""
    forms: list[Schema] = []
    definitions: Schema = {}
    if any(spec.derived.input.schema is None for spec in agents.values()):
        forms.append({"type": "string"})
    for number, (name, spec) in enumerate(agents.items()):
        if schema := spec.derived.input.schema:
            own = _with_prefixed_definitions(schema, f"agent{number}_")
            definitions |= own.pop("$defs", {})
            forms.append(own | {"description": f"For {name}. {own.get('description', '')}".strip()})
    properties = {
        "agent_type": {"type": "string", "enum": list(agents)},
        "prompt": forms[0] if len(forms) == 1 else {"anyOf": forms},
    }
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return schema | {"$defs": definitions} if definitions else schema


def _with_prefixed_definitions(schema: Schema, prefix: str) -> Schema:
    """Two agents may each have a type of the same name."""

    def rename(node: Schema) -> Schema:
        node.pop("discriminator", None)
        if "$ref" in node:
            node["$ref"] = node["$ref"].replace("#/$defs/", f"#/$defs/{prefix}")
        if "$defs" in node:
            node["$defs"] = {prefix + name: value for name, value in node["$defs"].items()}
        return node

    renamed: Schema = rewrite_schema(schema, rename)
    return renamed
