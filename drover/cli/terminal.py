"""The only way out to the terminal. Nothing here reads markup, or lets a control character by."""

import codecs
import io
import json
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

from rich.console import Console
from rich.text import Text

from drover_effect import dump_json

_NOT_PLAIN = re.compile(r"[^ -~\n\t]+")
_HIDDEN = ("Cc", "Cf", "Cs", "Zl", "Zp")
_JOINERS = "\u200c\u200d"  # Emoji and several scripts need these, and they move nothing.


def escaped(text: str) -> str:
    """Control characters as `\\x1b`. Each is judged alone, so a split sequence is caught too."""
    return _spelt_out(text.replace("\r\n", "\n"), _escaped_if_hidden)


def json_text(value: Any) -> str:
    """One line of JSON that loses nothing, with an escape for all that cannot be seen."""
    return _spelt_out(dump_json(value).decode(), lambda c: c if c.isprintable() else _in_json(c))


def _spelt_out(text: str, spell: Callable[[str], str]) -> str:
    """A printable stretch is passed whole, or most of the world's scripts would be slow."""
    return _NOT_PLAIN.sub(
        lambda found: found[0] if found[0].isprintable() else "".join(map(spell, found[0])), text
    )


def _escaped_if_hidden(character: str) -> str:
    is_hidden = unicodedata.category(character) in _HIDDEN and character not in _JOINERS
    return ascii(character)[1:-1] if is_hidden else character


def _in_json(text: str) -> str:
    return json.dumps(text)[1:-1]


class Screen:
    """One output stream. A line always starts at the margin, whatever was streamed before."""

    def __init__(self, stream: TextIO, beside: "Screen | None" = None) -> None:
        self.stream = stream
        self._beside = beside  # Another that may write to the same terminal.
        self.console = Console(file=stream, soft_wrap=True)
        self._is_mid_line = False

    def line(self, *parts: str | tuple[str, str]) -> None:
        """Each part is text, or text and its style."""
        if self._beside:
            self._beside.end_line()
        self.end_line()
        styled = [(part, "") if isinstance(part, str) else part for part in parts]
        if self.console.is_terminal:
            self.console.print(Text.assemble(*((escaped(text), style) for text, style in styled)))
        else:  # Much quicker.
            self.write("".join(text for text, _ in styled) + "\n")

    def write(self, text: str) -> None:
        """Add to the line. Unlike Rich, this keeps tabs and trailing spaces."""
        if text:
            self._is_mid_line = not text.endswith("\n")
            self.stream.write(escaped(text))
            self.stream.flush()

    def end_line(self) -> None:
        if self._is_mid_line:
            self.write("\n")

    def json(self, value: Any) -> None:
        self.json_line(dump_json(value).decode())

    def json_line(self, text: str) -> None:
        """In ASCII, which is valid whatever the stream's encoding."""
        self.write(_NOT_PLAIN.sub(lambda found: _in_json(found[0]), text) + "\n")


class Terminal:
    """Answers go to `out`, and all that is said about them to `err`."""

    def __init__(self) -> None:
        self.out = Screen(sys.stdout)
        self.err = Screen(sys.stderr, beside=self.out)
        self.is_attended = bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())
        if reconfigure := getattr(sys.stdout, "reconfigure", None):
            reconfigure(errors="backslashreplace")

    @contextmanager
    def catching_prints(self) -> Iterator[None]:
        """What an agent's code prints or logs is escaped too, and stays out of the answer."""
        stray = _Stray(self.err)
        with redirect_stdout(cast(TextIO, stray)), redirect_stderr(cast(TextIO, stray)):
            try:
                yield
            finally:
                stray.finish()


class _Stray:
    """Passes on whole lines, which Rich can put above the progress line."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._rest = ""
        self.buffer = _StrayBytes(self)

    def write(self, text: str) -> int:
        lines, newline, self._rest = (self._rest + text).rpartition("\n")
        if newline:
            self._screen.line((lines, "dim"))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def finish(self) -> None:
        if self._rest:
            self.write("\n")

    def isatty(self) -> bool:
        return False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._screen.stream, name)


class _StrayBytes(io.RawIOBase):
    """Stands in for `sys.stdout.buffer`, which would be a way around the escaping."""

    def __init__(self, text: _Stray) -> None:
        self._text = text
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._text.write(self._decoder.decode(bytes(data)))
        return len(data)
