"""`write` and `edit`."""

import bisect
import itertools
import re
import threading

from drover.concurrency.process import ProcessBound
from drover.tools.text import BOM, encoding_of
from drover_effect import RunContext, ToolError, limits, tool, well_formed

_EDITED_CHARS = 20 * limits.MIB


class _Turns(ProcessBound):
    """Runs that share a folder, as subagents do, take turns, so that none undoes another's edit."""

    def __init__(self) -> None:
        self.after_fork(in_child=True)
        super().__init__()

    def of(self, context: RunContext) -> threading.Lock:
        return self._locks[hash(context.cwd) % len(self._locks)]

    def after_fork(self, in_child: bool) -> None:
        if in_child:
            self._locks = [threading.Lock() for _ in range(64)]


_turns = _Turns()


@tool(sequential=True)
def write(path: str, content: str, *, context: RunContext) -> str:
    """Create a text file, with any folders that it needs, or replace all of one.

    Args:
        path: The file, relative to the working folder.
        content: The whole of its text.
    """
    encoded = well_formed(content).encode()
    with _turns.of(context):
        context.sandbox.write(context, path, encoded)
    return f"Wrote {len(encoded)} bytes to {path}."


@tool(sequential=True)
def edit(
    path: str, old_text: str, new_text: str, replace_all: bool = False, *, context: RunContext
) -> str:
    """Replace a piece of a text file.

    Args:
        path: The file, relative to the working folder.
        old_text: The exact text, with its indentation and without line numbers. It must occur once.
        new_text: What to put in its place.
        replace_all: Replace it wherever it occurs.
    """
    old, new = _plain(old_text).removeprefix(BOM), _plain(well_formed(new_text)).removeprefix(BOM)
    if not old:
        raise ToolError("old_text is empty. Give the text to replace, or write the whole file.")
    if old == new:
        raise ToolError("old_text and new_text are the same, so nothing would change.")
    with _turns.of(context):
        content = context.sandbox.read(context, path)
        encoding = encoding_of(content, path)
        try:
            # Bytes that are not UTF-8 pass through unchanged.
            text = content.decode(encoding, "surrogateescape" if encoding == "utf-8" else "strict")
        except UnicodeDecodeError:
            raise ToolError(f"{path!r} is not valid {encoding}. Write the whole file.") from None
        if not (old + new).isascii() and _is_in_another_encoding(text):
            raise ToolError(
                f"{path!r} is not UTF-8, so old_text and new_text can have only ASCII. "
                "Edit around the other characters, or ask the user to convert the file."
            )
        count = _count(_plain(text), old, replace_all)
        if count * len(new) > _EDITED_CHARS:
            raise ToolError(f"That would make {path!r} too large. Replace less.")
        edited = _replaced(text, old, new).encode(encoding, "surrogateescape")
        context.sandbox.write(context, path, edited)
    return f"Replaced {count} occurrence{'s' * (count > 1)} in {path}."


def _plain(text: str) -> str:
    return text.replace("\r\n", "\n")


def _is_in_another_encoding(text: str) -> bool:
    """It has bytes that are not UTF-8, and no character that is, beyond ASCII."""
    return not text.isascii() and not re.search(r"[^\0-\x7f\udc80-\udcff]", text)


def _count(text: str, old: str, replace_all: bool) -> int:
    if (first := text.find(old)) < 0:
        raise ToolError("old_text is not in the file. Read it again, and copy the text exactly.")
    if not replace_all and text.find(old, first + 1) >= 0:
        raise ToolError(
            "old_text occurs more than once. Add some of the lines around it, or set replace_all."
        )
    return text.count(old)


def _replaced(text: str, old: str, new: str) -> str:
    """Matches whatever the line endings. New lines end as the line that they land on does."""
    plain, spans = _plain(text), text.split("\r\n")[:-1]
    after_crlf = list(itertools.accumulate(len(span) + 1 for span in spans))  # Places in `plain`.
    pieces, done, start, line_end, fitted = [], 0, plain.find(old), -1, new
    while start >= 0:
        end = start + len(old)
        real_start, real_end = (at + bisect.bisect(after_crlf, at) for at in (start, end))
        if real_start > line_end:
            line_end = text.find("\n", real_start) % (len(text) + 1)  # Or the end of the text.
            ending = line_end if line_end < len(text) else text.rfind("\n")
            fitted = new.replace("\n", "\r\n") if ending > 0 and text[ending - 1] == "\r" else new
        pieces += [text[done:real_start], fitted]
        done, start = real_end, plain.find(old, end)
    return "".join([*pieces, text[done:]])
