"""The text of a `SKILL.md`: YAML front matter, then a body."""

import re
from dataclasses import dataclass

from drover.skills.skill import Unusable

FRONT_MATTER_CHARS = 32 * 1024
YAML_DEPTH = 32
FIELD_CHARS = {"name": 64, "description": 4096}

_OPENING = re.compile(r"\s*---[^\S\n]*$", re.M)
_CLOSING = re.compile(r"^(?:---|\.\.\.)[^\S\n]*$", re.M)
_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\ufffe\uffff]")  # YAML allows none of these.
_ODD_SPACE = re.compile(r"[^\S \t\n]")  # Such as the no-break spaces that come with pasted text.
_REST_OF_VALUE = r".*(?:\n+[ \t].*)*"
_UNQUOTED_DESCRIPTION = re.compile(
    rf"""^(description *:(?:\n*[ \t])+)(?![\s"'|>\[{{&*!#]|-\s)({_REST_OF_VALUE})""", re.M
)
_OTHER_FIELD = re.compile(rf"^(?!(?:name|description) *:)[\w-]+:(?=\s){_REST_OF_VALUE}", re.M)
_COMMENT = re.compile(r"[ \t]#+(?!\S).*|^[ \t]+#.*", re.M)


@dataclass(frozen=True, slots=True)
class Document:
    """`fields` has every value given for a key, with `None` for one that is not text."""

    fields: dict[str, list[str | None]]
    body: str

    def field(self, key: str) -> str:
        """A required field, on one line."""
        value, *others = self.fields.get(key, [""])
        if others:
            raise Unusable(f"Its front matter has `{key}` more than once. Keep one.")
        if value is None:
            raise Unusable(f"Its `{key}` is not text. Put it in quotes.")
        if not (value := " ".join(value.split())):
            raise Unusable(f"Its front matter has no `{key}`. Add a line `{key}: ...`.")
        if len(value) > FIELD_CHARS[key]:
            raise Unusable(f"Its `{key}` is over the limit of {FIELD_CHARS[key]:,} characters.")
        return value


def parse(text: str) -> Document:
    if not (opening := _OPENING.match(text)):
        raise Unusable("It must begin with a line `---`, followed by `name` and `description`.")
    if not (closing := _CLOSING.search(text, opening.end())):
        raise Unusable("Its front matter does not end. Add a line `---` after it.")
    if closing.start() > FRONT_MATTER_CHARS:
        raise Unusable(f"Its front matter is over the limit of {FRONT_MATTER_CHARS:,} characters.")
    # The lines before it stay, so that an error has the file's line number.
    front = _blank(opening) + text[opening.end() : closing.start()]
    return Document(_fields(front), text[closing.end() :].strip("\n").rstrip())


def _fields(front: str) -> dict[str, list[str | None]]:
    import yaml

    if control := _CONTROL.search(front):
        line = front.count("\n", 0, control.start()) + 1
        raise Unusable(f"Line {line} has the control character {control[0]!r}. Remove it.")
    front = _UNQUOTED_DESCRIPTION.sub(_quoted, _ODD_SPACE.sub(" ", front))
    try:
        try:
            return _top_level(front)
        except yaml.YAMLError:
            # Other tools' fields are often not YAML: `argument-hint: [file] [line]`.
            return _top_level(_OTHER_FIELD.sub(_blank, front))
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark if "scanning" in (error.context or "") else error.problem_mark
        raise Unusable(
            f"Line {mark.line + 1 if mark else 1} is not valid YAML: {error.problem}. "
            "Write `key: value`, quote the whole value, and indent its further lines with spaces."
        ) from None


def _quoted(field: re.Match[str]) -> str:
    """People write prose here. YAML would refuse `Use when: ...`, and cut `Post to #sales`."""
    prose = _COMMENT.sub("", field[2]).replace("'", "''")
    return f"{field[1]}'{prose}'"


def _blank(lines: re.Match[str]) -> str:
    return "\n" * lines[0].count("\n")


def _top_level(front: str) -> dict[str, list[str | None]]:
    """Only the parser's events are read, so no tag builds an object and no alias multiplies."""
    import yaml

    nodes: list[str | None] = []
    anchors: dict[str | None, str] = {}
    depth = 0
    for event in yaml.parse(front, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
        text = None
        if isinstance(event, yaml.ScalarEvent) and event.tag in (None, "tag:yaml.org,2002:str"):
            text = anchors[event.anchor] = event.value
        elif isinstance(event, yaml.AliasEvent):
            text = anchors.get(event.anchor)
        if isinstance(event, yaml.NodeEvent):
            if depth == 1:
                nodes.append(text)
            elif depth == 0 and not isinstance(event, yaml.MappingStartEvent):
                raise Unusable("Its front matter must be `key: value` lines, with the space.")
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > YAML_DEPTH:
            raise Unusable(f"Its front matter is nested more than {YAML_DEPTH} deep.")
    fields: dict[str, list[str | None]] = {}
    for key, value in zip(nodes[::2], nodes[1::2], strict=True):
        fields.setdefault(key or "", []).append(value)
    return fields
