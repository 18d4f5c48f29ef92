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

    def __init__(self, can_pause: bool, parent: "Control | None" = None) -> None:
        self.own_deadline = math.inf
        self._can_pause = can_pause
        self._parent = parent
        self._children: set[Control] = set()
        self._requests: set[Stop] = set()
        self._waits: dict[anyio.CancelScope, bool] = {}

    @contextmanager
    def child(self) -> Iterator["Control"]:
        """For a subagent. What stops this run stops it too, but not the other way round."""
        self._children.add(child := Control(self._can_pause, self))
        try:
            yield child
        finally:
            self._children.remove(child)

    @property
    def deadline(self) -> float:
        return min(self.own_deadline, self._parent.deadline) if self._parent else self.own_deadline

    def _all_requests(self) -> set[Stop]:
        return self._requests | self._parent._all_requests() if self._parent else self._requests

    def request(self, stop: Stop) -> None:
        """Safe from any thread. Nothing new starts; call `enforce` to cut what is under way."""
        self._requests.add(
            "abort" if stop in ("pause", "abandon") and not self._can_pause else stop
        )

    def enforce(self) -> None:
        """Call on the run's loop. Outside a task there is no clock, so this reads none."""
        if requests := self._all_requests():
            only_pausing = requests == {"pause"}
            for scope, outlasts_pause in self._waits.items():
                if not (only_pausing and outlasts_pause):
                    scope.cancel()
            for child in self._children:
                child.enforce()

    @property
    def stop(self) -> Stop | None:
        """Read in a task on the run's loop."""
        if self.deadline < math.inf and anyio.current_time() >= self.deadline:
            self._requests.add("overtime")
        if not (requests := self._all_requests()):
            return None
        return next(stop for stop in _PRECEDENCE if stop in requests)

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
