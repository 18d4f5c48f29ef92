"""`ls`, `glob` and `grep`."""

import contextlib
import posixpath
import time
from collections.abc import Callable, Generator, Mapping

from drover.tools.patterns import Matcher, glob_matcher, regex_matcher
from drover.tools.text import as_shown, clipped, lines_of, page
from drover_effect import RunContext, ToolError, tool

RESULTS = 1000
SEARCH_SECONDS = 30
SEARCH_CHARS = 100_000  # At one go, since the engine holds the interpreter's lock.

_SKIPPED = {".git", ".hg", ".venv", ".tox", "node_modules", "__pycache__"}
_SKIPPED |= {".mypy_cache", ".pytest_cache", ".ruff_cache"}

Lines = Generator[str, None, None]


@tool(idempotent=True)
def ls(path: str = ".", *, context: RunContext) -> str:
    """List a folder. The names of folders end in a slash.

    Args:
        path: The folder, relative to the working folder.
    """
    with contextlib.closing(context.sandbox.walk(context, path, lambda _: False)) as entries:
        return _report((name or path for name, _ in entries), "The folder is empty.")


@tool(idempotent=True)
def glob(pattern: str, path: str = ".", *, context: RunContext) -> str:
    """Find files by name. Folders such as .git and node_modules are skipped unless named.

    Args:
        pattern: A glob such as `*.md`, `**/*.py` or `src/**/*.{ts,tsx}`.
        path: The folder to search, relative to the working folder.
    """
    with contextlib.closing(_files(context, path, pattern, _clock())) as files:
        return _report((name for name, _ in files), "No file matches. `**/` searches subfolders.")


@tool(idempotent=True)
def grep(
    pattern: str,
    path: str = ".",
    glob: str = "",
    ignore_case: bool = False,
    *,
    context: RunContext,
) -> str:
    """Find the lines of text files that match, as `file:number:line`.

    Folders such as .git and node_modules are skipped unless named.

    Args:
        pattern: A regular expression, with no look-around or backreferences.
        path: The folder or file to search, relative to the working folder.
        glob: Search only such files, as in `*.py` or `src/**/*.ts`.
        ignore_case: Let upper and lower case match each other.
    """
    matches, check_time = regex_matcher(pattern, ignore_case), _clock()
    is_per_line = any(mark in pattern for mark in (r"\A", r"\z", "(?-"))
    wanted = glob if "/" in glob else f"**/{glob or '*'}"

    def search() -> Lines:
        unread, name = 0, None
        with contextlib.closing(_files(context, path, wanted, check_time)) as files:
            for name, read in files:
                try:
                    text = as_shown(read(), name)
                except ToolError:
                    if name == path:
                        raise
                    unread += 1
                    continue
                # One look at the whole of it rules out most files.
                if is_per_line or len(text) > SEARCH_CHARS or matches(text):
                    yield from _matching(name, text, matches, check_time, context.env)
        if glob and name is None:
            notes.append("[No file fits `glob`. It is relative to `path`, and `!` is literal.]")
        if unread:
            notes.append(f"[Not searched: {unread} binary, huge, linked or forbidden files.]")

    notes: list[str] = []
    return "\n".join([_report(search(), "No line matches."), *notes])


def _matching(
    name: str, text: str, matches: Matcher, check_time: Callable[[], None], env: Mapping[str, str]
) -> Lines:
    for number, line in enumerate(lines_of(text), 1):
        check_time()
        if matches(line[:SEARCH_CHARS]):
            yield f"{name}:{number}:{clipped(line, env)}"


def _files(
    context: RunContext, path: str, pattern: str, check_time: Callable[[], None]
) -> Generator[tuple[str, Callable[[], bytes]], None, None]:
    """The files under `path` that fit a glob, named as the model would name them."""
    fits, skipped = glob_matcher(pattern), _SKIPPED.difference(pattern.split("/"))
    prefix = "" if path in (".", "./") else posixpath.join(path, "")

    def enter(folder: str) -> bool:
        may_fit = "**" in pattern or folder.count("/") <= pattern.count("/")
        return may_fit and folder.split("/")[-2] not in skipped

    with contextlib.closing(context.sandbox.walk(context, path, enter)) as entries:
        for name, read in entries:
            check_time()
            if not name:
                yield path, read
            elif not name.endswith("/") and fits(name):
                yield prefix + name, read


def _clock() -> Callable[[], None]:
    """A function that raises once a search has had its time."""
    deadline = time.monotonic() + SEARCH_SECONDS

    def check_time() -> None:
        if time.monotonic() > deadline:
            raise _OutOfTime

    return check_time


class _OutOfTime(Exception):
    pass


def _report(lines: Lines, if_none: str) -> str:
    def until_out_of_time() -> Lines:
        try:
            yield from lines
        except _OutOfTime:
            yield f"[Stopped after {SEARCH_SECONDS} seconds. Search a smaller folder.]"

    with contextlib.closing(lines):
        shown, has_more = page(until_out_of_time(), RESULTS)
    if has_more:
        shown.append("[There are more. Narrow the search with a path or a pattern.]")
    return "\n".join(shown) or f"[{if_none}]"
