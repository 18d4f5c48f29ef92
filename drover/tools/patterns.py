"""Regular expressions and globs that match in linear time.

Python's `re` can backtrack for ever while it holds the interpreter's lock, which would stop every
run in the process. The engine inside pydantic is Rust's, which never backtracks.
"""

import math
import re
from collections.abc import Callable

from pydantic_core import SchemaError, SchemaValidator, core_schema

from drover_effect import ToolError, well_formed

PATTERN_SIZE = 2000

Matcher = Callable[[str], bool]

_REPEAT = re.compile(r"(\)?)\s*(?<!\\[xuU])\{\s*(?:\d*\s*,\s*)?(\d{1,9})[\s,]*\}")
_GLOB_PIECE = re.compile(r"(?s)(?:^|(?<=/))\*\*(?:/|$)|\*+|\[[!^]?[^]]+\]|\\?.")
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def regex_matcher(pattern: str, ignore_case: bool) -> Matcher:
    """Whether the pattern occurs in a text. `^` and `$` match at each line."""
    _require_small(pattern)
    # Time grows with the pattern's size once its counted repeats are written out.
    repeats = [(bool(group), int(count)) for group, count in _REPEAT.findall(pattern)]
    size = len(pattern) + sum(count for of_group, count in repeats if not of_group)
    if size * math.prod(count or 1 for of_group, count in repeats if of_group) > PATTERN_SIZE:
        raise ToolError("The pattern's {counts} are too large. Use * or + instead.")
    advice = "Escape any literal ( ) [ ] { }. There is no look-around, and no backreference."
    return _compiled(f"(?m{'i' * ignore_case}){pattern}", advice)


def glob_matcher(pattern: str) -> Matcher:
    """Whether a whole path fits a glob with `*`, `**`, `?`, `[a-z]` and `{a,b}`."""
    _require_small(pattern)
    if pattern.startswith(("/", "../")):
        raise ToolError("A glob is relative to `path`. Give the folder as `path` instead.")
    translated, depth = "", 0
    for piece in _GLOB_PIECE.finditer(pattern.removeprefix("./")):
        word, is_last = piece[0], piece.end() == len(piece.string)
        if word[0] == "*" and word != "**/" and not (word == "**" and is_last):
            word = "*"
        if word in _WILDCARDS:
            translated += _WILDCARDS[word]
        elif word == "{" or (depth and word in (",", "}")):
            translated += {"{": "(?:", ",": "|", "}": ")"}[word]
            depth += (word == "{") - (word == "}")
        elif word[0] == "[" and len(word) > 1:
            is_negated = word[1] in "!^"
            members = (c if c == "-" else _literal(c) for c in word[1 + is_negated : -1])
            translated += f"[{'^/' * is_negated}{''.join(members)}]"
        else:
            translated += _literal(word[-1])
    matches = _compiled(f"(?s)^{translated}$", "Check its [ ] and { }.")
    return lambda path: matches(well_formed(path))


def _literal(character: str) -> str:
    return f"\\x{{{ord(character):x}}}"


def _require_small(pattern: str) -> None:
    if len(pattern) > PATTERN_SIZE:
        raise ToolError(f"A pattern has at most {PATTERN_SIZE} characters.")


def _compiled(pattern: str, advice: str) -> Matcher:
    schema = core_schema.str_schema(pattern=well_formed(pattern), regex_engine="rust-regex")
    try:
        return SchemaValidator(schema).isinstance_python
    except SchemaError as error:
        cause = str(error).splitlines()[-1].rpartition("rror: ")[2].rstrip(".")
        raise ToolError(f"The pattern is not valid: {cause}. {advice}") from None
