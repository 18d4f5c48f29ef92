"""Ctrl-C pauses a run, and a second one leaves at once."""

import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Self

from drover.cli.terminal import Screen
from drover.facade.handle import RunHandle

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupts:
    """Enter it before the run starts, so that no signal falls between the two.

    Attributes:
        handle: Set this once there is a run to pause.
        came: Whether there has been a signal.
    """

    def __init__(self, screen: Screen, last_words: Callable[[str], None]) -> None:
        self.handle: Future[RunHandle[Any]] = Future()
        self.came = False
        self._screen, self._last_words = screen, last_words

    def __enter__(self) -> Self:
        self._before = {number: signal.signal(number, self._on_signal) for number in _SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def _on_signal(self, number: int, _: object) -> None:
        """Acts in a thread, since this one may be in the middle of a write."""
        act = (lambda: self._leave(number)) if self.came else self._pause
        self.came = True
        threading.Thread(target=act, daemon=True).start()

    def _pause(self) -> None:
        self._screen.line(("Pausing once running tools finish. Ctrl-C again leaves now.", "yellow"))
        self.handle.result().pause()

    def _leave(self, number: int) -> None:
        """As after a crash, the run counts as paused. An orderly exit would wait for its tools."""
        try:
            if self.handle.done():
                self._last_words(self.handle.result().run_id)
        finally:
            os._exit(128 + number)
