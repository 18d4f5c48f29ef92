"""Files as text, and text cut to the size of a result."""

import codecs
from collections.abc import Iterable, Mapping

from drover_effect import ToolError, without_secrets

BOM = "\ufeff"
LINE_CHARS = 2000
RESULT_CHARS = 100_000

_MARKS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def encoding_of(content: bytes, path: str) -> str:
    """The codec for a file. It leaves any byte order mark in the text."""
    if content[:2] in _MARKS and not content.startswith(codecs.BOM_UTF32_LE):
        return _MARKS[content[:2]]
    if content.find(0, 0, 8192) >= 0:
        raise ToolError(f"{path!r} is a binary file of {len(content)} bytes, not text.")
    return "utf-8"


def as_shown(content: bytes, path: str) -> str:
    """A file as the model sees it: no byte order mark, and plain line feeds."""
    text = content.decode(encoding_of(content, path), "replace")
    return text.removeprefix(BOM).replace("\r\n", "\n")


def lines_of(text: str) -> list[str]:
    """Not `splitlines`, which also splits at a form feed and so numbers unlike other tools."""
    return text.removesuffix("\n").split("\n") if text else []


def clipped(line: str, env: Mapping[str, str]) -> str:
    if len(line) > LINE_CHARS:
        line = without_secrets(line, env)  # Half of a value would not be recognised later.
    if len(line) <= LINE_CHARS:
        return line
    return f"{line[:LINE_CHARS]} [{len(line) - LINE_CHARS} more characters]"


def page(lines: Iterable[str], limit: int) -> tuple[list[str], bool]:
    """As many lines as fit in a result, and whether there were more."""
    taken: list[str] = []
    room = RESULT_CHARS
    for line in lines:
        room -= len(line) + 1
        if len(taken) == limit or room < 0:
            return taken, True
        taken.append(line)
    return taken, False
