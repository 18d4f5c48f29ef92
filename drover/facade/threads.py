"""The `Blocking` port, on worker threads."""

import math
from collections import defaultdict
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

import anyio.to_thread
from anyio.lowlevel import RunVar

from drover_effect import Blocking

T = TypeVar("T")

THREADS_PER_LOOP = 128

# A sync tool that runs an agent holds its thread meanwhile. If the inner run drew on the same
# threads, enough outer tools would starve it for ever, so each depth of nesting has its own.
_depth: ContextVar[int] = ContextVar("drover_thread_depth", default=0)


class Threads:
    """The worker threads of one event loop."""

    def __init__(self) -> None:
        self._free: defaultdict[int, anyio.Semaphore] = defaultdict(
            lambda: anyio.Semaphore(THREADS_PER_LOOP, fast_acquire=True)
        )
        self._unlimited = anyio.CapacityLimiter(math.inf)

    @staticmethod
    def of_this_loop() -> "Threads":
        if (threads := _of_loop.get(None)) is None:
            _of_loop.set(threads := Threads())
        return threads

    @property
    def busy(self) -> bool:
        return self.reserve().value == 0

    def reserve(self) -> anyio.Semaphore:
        return self._free[_depth.get()]

    async def run(self, function: Callable[[], T]) -> T:
        def nested() -> tuple[T]:
            _depth.set(_depth.get() + 1)
            return (function(),)  # Wrapped, since trio refuses a coroutine as a thread's result.

        (value,) = await anyio.to_thread.run_sync(
            nested, abandon_on_cancel=True, limiter=self._unlimited
        )
        return value


_of_loop: RunVar[Threads] = RunVar("drover_threads")

substitute: RunVar[Blocking | None] = RunVar("drover_blocking", None)
"""What `run_agent` uses instead, on a loop that can have no threads."""
