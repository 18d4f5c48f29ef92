"""Asking the person at the terminal."""

import os
import signal
import sys
from contextlib import redirect_stderr, redirect_stdout, suppress
from typing import Any

from drover.cli import wording
from drover.cli.terminal import Terminal
from drover_effect import (
    Approve,
    Completed,
    Decision,
    Deny,
    Failed,
    PendingCall,
    Rerun,
    parse_json,
)


def ask_about(terminal: Terminal, call: PendingCall) -> Decision | None:
    """`None` leaves the call waiting. No answer is the default, so Enter alone decides nothing."""
    terminal.err.line(*wording.pending(call))
    if call.kind == "approval":
        choice = choose(terminal, "Approve?", "yes", "no", "later")
    else:
        choice = choose(terminal, "What happened?", "completed", "failed", "rerun", "later")
    match choice:
        case "yes":
            return Approve()
        case "no":
            return Deny(read_line(terminal, "Reason, for the model (optional): "))
        case "completed":
            return Completed(value_of(read_line(terminal, "Its result, for the model: ")))
        case "failed":
            return Failed(read_line(terminal, "Reason, for the model (optional): "))
        case "rerun":
            return Rerun()
    return None


def choose(terminal: Terminal, question: str, *choices: str) -> str:
    _drop_typeahead()
    menu = ", ".join(f"[{choice[0]}]{choice[1:]}" for choice in choices)
    while True:
        typed = read_line(terminal, f"{question} {menu}: ").strip().lower()
        for choice in choices:
            if typed in (choice, choice[0]):
                return choice


def read_line(terminal: Terminal, prompt: str) -> str:
    """Raises `EOFError` or `KeyboardInterrupt`, with the cursor on a new line."""
    if not _outlives_terminal():  # A line editor may spin on a terminal that is gone.
        with suppress(ImportError):
            import readline  # noqa: F401  Importing it gives `input` editing and history.
    # `input` prompts on stdout, and edits only if that is the process's own.
    screen = terminal.out if terminal.out.stream.isatty() else terminal.err
    on_terminal = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]
    try:
        with redirect_stdout(screen.stream), redirect_stderr(terminal.err.stream):
            return input(prompt)
    except (EOFError, OSError):
        _discard_if_gone(on_terminal)
        screen.line()
        raise EOFError from None
    except KeyboardInterrupt:
        screen.line()
        raise


def value_of(text: str) -> Any:
    """JSON if it is that, and otherwise text."""
    try:
        return parse_json(text)
    except ValueError:
        return text


def _outlives_terminal() -> bool:
    """As under nohup."""
    return sys.platform != "win32" and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN


def _discard_if_gone(descriptors: list[int]) -> None:
    """Writing to a closed terminal fails, which would turn a pause into a crash."""
    with open(os.devnull, "wb") as nowhere:
        for descriptor in descriptors:
            if not os.isatty(descriptor):
                os.dup2(nowhere.fileno(), descriptor)


def _drop_typeahead() -> None:
    """A key that was pressed before the question is no answer to it."""
    if sys.platform != "win32":
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
