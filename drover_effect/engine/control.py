"""Stopping a run from outside."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Literal

import anyio

Stop = Literal["abort", "overtime", "abandon", "pause"]
"""In order of precedence. `abandon` is a pause that can wait no longer for running tools."""

_PRECEDENCE: tuple[Stop, ...] = ("abort", "overtime", "abandon", "pause")


class Control:
    """Requests to stop, and the waits that they cut.

    Only a wait inside `cut_by_any_stop` or `cut_unless_pausing` is ever cancelled. That is how
    a write to storage never is.
    """

    def __init__(self, can_pause: bool) -> None:
        self.deadline = math.inf
        self._can_pause = can_pause
        self._requests: set[Stop] = set()
        self._waits: dict[anyio.CancelScope, bool] = {}

    def request(self, stop: Stop) -> None:
        """Safe from any thread. Nothing new starts; call `enforce` to cut what is under way."""
        self._requests.add(
            "abort" if stop in ("pause", "abandon") and not self._can_pause else stop
        )

    def enforce(self) -> None:
        """Call on the run's loop. Outside a task there is no clock, so this reads none."""
        if self._requests:
            only_pausing = self._requests == {"pause"}
            for scope, outlasts_pause in self._waits.items():
                if not (only_pausing and outlasts_pause):
                    scope.cancel()

    @property
    def stop(self) -> Stop | None:
        """Read in a task on the run's loop."""
        if self.deadline < math.inf and anyio.current_time() >= self.deadline:
            self._requests.add("overtime")
        if not self._requests:
            return None
        return next(stop for stop in _PRECEDENCE if stop in self._requests)

    def cut_by_any_stop(self) -> AbstractContextManager[anyio.CancelScope]:
        return self._wait(False, None)

    def cut_unless_pausing(
        self, timeout: float | None = None
    ) -> AbstractContextManager[anyio.CancelScope]:
        return self._wait(True, timeout)

    @contextmanager
    def _wait(self, outlasts_pause: bool, timeout: float | None) -> Iterator[anyio.CancelScope]:
        deadline = min(self.deadline, anyio.current_time() + timeout) if timeout else self.deadline
        with anyio.CancelScope(deadline=deadline) as scope:
            self._waits[scope] = outlasts_pause
            self.enforce()
            try:
                yield scope
            finally:
                self.spare(scope)

    def spare(self, scope: anyio.CancelScope) -> None:
        """From now on, no request cuts this wait."""
        self._waits.pop(scope, None)
