"""Ctrl-C pauses a run, and a second one leaves at once."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from drover.cli.terminal import Terminal
from drover.facade.handle import RunHandle

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def pausing_on_signal(
    handle: RunHandle[Any], terminal: Terminal, last_words: Callable[[], None]
) -> Iterator[threading.Event]:
    """Gives an event that is set if a signal came."""
    interrupted = threading.Event()

    def pause() -> None:
        terminal.err.line(("Pausing once running tools finish. Ctrl-C again leaves now.", "yellow"))
        handle.pause()

    def leave(number: int) -> None:
        """As in a crash, the run counts as paused. An orderly exit would wait for its tools."""
        try:
            last_words()
        finally:
            os._exit(128 + number)

    def on_signal(number: int, _: object) -> None:
        # In a thread, since this one may be in the middle of a write.
        act = (lambda: leave(number)) if interrupted.is_set() else pause
        interrupted.set()
        threading.Thread(target=act, daemon=True).start()

    before = {number: signal.signal(number, on_signal) for number in _SIGNALS}
    try:
        yield interrupted
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
