"""Signatures as TypeScript declarations, which is how models know JavaScript's APIs."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from drover_effect import Signature

_SCALARS = {
    "string": "string",
    "integer": "number",
    "number": "number",
    "boolean": "boolean",
    "null": "null",
}


def declarations(signatures: Sequence[Signature], values: Sequence[str]) -> str:
    types = _Types()
    methods = [f"  {types.method(signature)}" for signature in signatures]
    lines = [*types.aliases(), "declare const tools: {", *methods, "};"]
    if values:
        keys = "; ".join(f"{_key(name)}: unknown" for name in values)
        lines.append(f"declare const values: {{ {keys} }};")
    return "\n".join(lines)


class _Types:
    """Writes schemas as types. What they refer to is named once, which allows for recursion."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._bodies: dict[str, str] = {}

    def aliases(self) -> list[str]:
        return [f"type {name} = {body};" for name, body in self._bodies.items()]

    def method(self, signature: Signature) -> str:
        takes, gives = signature.parameters, signature.returns
        optional = "" if takes.get("required") else "?"
        name = '"new"' if signature.name == "new" else _key(signature.name)  # Not a constructor.
        return (
            f"{_comment(signature.description)}{name}"
            f"(input{optional}: {self._type(takes, takes)}): Promise<{self._type(gives, gives)}>;"
        )

    def _type(self, schema: object, root: Mapping[str, Any]) -> str:
        match schema:
            case {"$ref": str(reference)}:
                return self._named(reference, root)
            case {"const": value}:
                return json.dumps(value)
            case {"enum": [_, *_] as values}:
                return " | ".join(map(json.dumps, values))
            case {"properties": {**fields}} if fields:
                return self._object(schema, root)
            case {"anyOf": [_, *_] as options} | {"oneOf": [_, *_] as options}:
                return " | ".join(dict.fromkeys(self._type(option, root) for option in options))
            case {"allOf": [_, *_] as parts}:
                return " & ".join(f"({self._type(part, root)})" for part in parts)
            case {"type": [*kinds], **rest}:
                return self._type({"anyOf": [{**rest, "type": kind} for kind in kinds]}, root)
            case {"prefixItems": [*items]}:
                return f"[{', '.join(self._type(item, root) for item in items)}]"
            case {"type": "array", **rest}:
                return f"Array<{self._type(rest.get('items'), root)}>"
            case {"type": "object", "additionalProperties": False}:
                return "{}"
            case {"type": "object", **rest}:
                return f"Record<string, {self._type(rest.get('additionalProperties'), root)}>"
            case {"type": str(kind)} if kind in _SCALARS:
                return _SCALARS[kind]
        return "unknown"

    def _object(self, schema: Any, root: Mapping[str, Any]) -> str:
        fields = (
            f"{_note(field)}{_key(name)}{'' if name in schema.get('required', ()) else '?'}: "
            f"{self._type(field, root)}"
            for name, field in schema["properties"].items()
        )
        return f"{{ {'; '.join(fields)} }}"

    def _named(self, reference: str, root: Mapping[str, Any]) -> str:
        target: object = root
        for step in reference.split("/")[1:]:
            target = target.get(step) if isinstance(target, Mapping) else None
        if target is None or not reference.startswith("#"):
            return "unknown"
        # Two tools may mean different things by one name.
        identity = json.dumps([reference, target, _reached(target, root)])
        if identity not in self._names:
            name = re.sub(r"\W|^(?=\d)", "_", reference.rpartition("/")[2])
            while name in self._names.values():
                name += "_"
            self._names[identity] = name
            self._bodies[name] = self._type(target, root)
        return self._names[identity]


def _reached(target: object, root: Mapping[str, Any]) -> object:
    """The definitions on which a schema's meaning may depend."""
    return [root.get("$defs"), root.get("definitions")] if '"$ref"' in json.dumps(target) else None


def _note(field: object) -> str:
    if not isinstance(field, Mapping):
        return ""
    facts = (f"@{key} {json.dumps(field[key])}" for key in ("format", "default") if key in field)
    return _comment(" ".join([str(field.get("description", "")), *facts]))


def _comment(text: str) -> str:
    text = " ".join(text.split()).replace("*/", "* /")
    return text and f"/** {text} */ "


def _key(name: str) -> str:
    return name if name.isidentifier() else json.dumps(name)
