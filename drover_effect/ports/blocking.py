"""The port that runs sync functions."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Protocol, TypeVar

T = TypeVar("T")


class Blocking(Protocol):
    """Runs a sync function without stalling the loop: in a thread, where there are threads."""

    @property
    def busy(self) -> bool:
        """Whether `reserve` would have to wait."""

    def reserve(self) -> AbstractAsyncContextManager[object]:
        """Wait for a thread. A call that is still queued here has not started."""

    async def run(self, function: Callable[[], T]) -> T:
        """Call `function` in the caller's context. If cancelled, do not wait for it."""
