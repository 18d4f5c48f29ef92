"""What an agent is told: from an argument, a pipe or the keyboard."""

import sys
from collections.abc import Iterator
from contextlib import suppress

from drover.cli.prompts import read_line
from drover.cli.terminal import Terminal
from drover_effect import ConfigError, limits

_MOST_BYTES = 4 * limits.INPUT_CHARS  # More than this is over the limit in any script.


def input_from(argument: str | None) -> str:
    """With an argument, stdin is left alone: it may be a script's, or never end."""
    if argument not in (None, "-"):
        return argument or ""
    text = ""
    if sys.stdin and (argument or not sys.stdin.isatty()):
        text = _decoded(sys.stdin.buffer.read(_MOST_BYTES + 1))
    if not text.strip():
        raise ConfigError("There is no input. Give it after the agent, or pipe it in.")
    return text


def messages_from(terminal: Terminal) -> Iterator[str]:
    """Each line that is not blank."""
    if terminal.is_attended:
        lines = iter(lambda: read_line(terminal, "> "), None)
    else:
        lines = map(_decoded, iter(lambda: sys.stdin.buffer.readline(_MOST_BYTES + 1), b""))
    with suppress(EOFError, KeyboardInterrupt):
        yield from filter(str.strip, lines)


def _decoded(data: bytes) -> str:
    if len(data) > _MOST_BYTES:
        raise ConfigError(f"The input is over the limit of {limits.INPUT_CHARS:,} characters.")
    try:
        return data.decode("utf-8-sig").removesuffix("\n").removesuffix("\r")
    except UnicodeDecodeError:
        raise ConfigError("The input is not UTF-8 text.") from None
