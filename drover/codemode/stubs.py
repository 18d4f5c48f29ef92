"""Tools as Python stubs, for the model to read."""

import keyword
import re
import textwrap
from collections.abc import Sequence
from typing import Any

from drover_effect import Schema, Signature

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_HINTS = ("format", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")


def python_stubs(signatures: Sequence[Signature]) -> str:
    """A `TypedDict` for each kind of object, and then the functions."""
    classes: dict[str, tuple[Schema, str]] = {}
    functions = [_function(signature, classes) for signature in signatures]
    return "\n\n".join([*(text for _, text in classes.values()), *functions])


def _function(signature: Signature, classes: dict[str, tuple[Schema, str]]) -> str:
    schema, types = signature.parameters, _Types(signature.parameters, classes)
    lines = []
    for name, field in schema.get("properties", {}).items():
        kind = types.of(field, name)
        if name not in schema.get("required", ()):
            has_default = isinstance(field, dict) and "default" in field
            kind += f" = {field['default']!r}" if has_default else " = ..."
        written = f"{name}: {kind}" if _is_name(name) else f"**{{{name!r}: {kind}}}"
        lines.append(f"{written},{_comment(field)}")
    if schema.get("additionalProperties"):
        lines.append(f"**more: {types.of(schema['additionalProperties'], 'more')},")
    if any("  # " in line for line in lines):
        parameters = "".join(f"\n    {line}" for line in lines) + "\n"
    else:
        parameters = " ".join(lines).removesuffix(",")
    returns = _Types(signature.returns, classes).of(signature.returns, f"{signature.name}_result")
    body = f'"""{signature.description}"""' if signature.description else "..."
    return (
        f"async def {signature.name}({parameters}) -> {returns}:\n{textwrap.indent(body, ' ' * 4)}"
    )


class _Types:
    """The types within one schema. It adds the classes that they need to `classes`."""

    def __init__(self, root: Schema, classes: dict[str, tuple[Schema, str]]) -> None:
        self._definitions = root.get("$defs") or root.get("definitions") or {}
        self._classes = classes
        self._following: set[str] = set()

    def of(self, schema: Any, name: str) -> str:
        """`name` is for the class that it may need."""
        match schema:
            case {"$ref": str(reference)}:
                return self._referred(reference.rpartition("/")[2])
            case {"const": value}:
                return f"Literal[{value!r}]"
            case {"enum": [*values]}:
                return f"Literal[{', '.join(map(repr, values))}]"
            case {"anyOf": [*options]} | {"oneOf": [*options]} | {"allOf": [_] as options}:
                return " | ".join(dict.fromkeys(self.of(option, name) for option in options))
            case {"type": [*kinds]}:
                return " | ".join(self.of({**schema, "type": kind}, name) for kind in kinds)
            case {"properties": dict(fields), **rest} if fields and rest.get("type") != "null":
                return self._class(schema, str(schema.get("title", name)))
            case {"type": "object"}:
                return f"dict[str, {self.of(schema.get('additionalProperties'), name)}]"
            case {"type": "array", "prefixItems": [*items]}:
                return f"tuple[{', '.join(self.of(item, name) for item in items)}]"
            case {"type": "array"}:
                return f"list[{self.of(schema.get('items'), name)}]"
            case {"type": str(kind)}:
                return _SCALARS.get(kind, "Any")
        return "Any"

    def _referred(self, name: str) -> str:
        if name in self._following:
            return _class_name(name)
        self._following.add(name)
        written = self.of(self._definitions.get(name), name)
        self._following.remove(name)
        return written

    def _class(self, schema: Schema, title: str) -> str:
        name, fields = _class_name(title), schema["properties"]
        while name in self._classes and self._classes[name][0] != fields:
            name += "_"
        if name not in self._classes:
            self._classes[name] = fields, ""  # Taken now, since it may contain itself.
            lines = [f"class {name}(TypedDict):"]
            for key, field in fields.items():
                kind = self.of(field, key)
                kind = kind if key in schema.get("required", ()) else f"NotRequired[{kind}]"
                lines.append(f"    {key if _is_name(key) else repr(key)}: {kind}{_comment(field)}")
            self._classes[name] = fields, "\n".join(lines)
        return name


def _class_name(title: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in re.findall(r"[^\W_]+", title)) or "Item"


def _is_name(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


def _comment(field: Any) -> str:
    if not isinstance(field, dict):
        return ""
    hints = [f"({key}: {field[key]})" for key in _HINTS if key in field]
    words = " ".join([str(field.get("description", "")), *hints]).split()
    return f"  # {' '.join(words)}" if words else ""
