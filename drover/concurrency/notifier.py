"""Waiting for a change, from a thread, asyncio or trio."""

import asyncio
import contextlib
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

Wake = Callable[[], None]


def in_trio() -> bool:
    """Whether this code runs in a trio task. It does not import trio to find out."""
    lowlevel = getattr(sys.modules.get("trio"), "lowlevel", None)
    return lowlevel is not None and bool(lowlevel.in_trio_task())


class Notifier:
    """Change something, then `notify`, from any thread. Waiters wait until `ready()` is true.

    A waiter enlists before it checks, so no change is missed and no lock is needed. It is woken
    once however many changes follow, so a reader wakes per network read, not per delta.
    """

    __slots__ = ("waiters",)

    def __init__(self) -> None:
        self.waiters: dict[Wake, None] = {}

    def notify(self) -> None:
        for wake in self.waiters.copy():
            if self.waiters.pop(wake, False) is None:  # Only one of two notifiers gets it.
                wake()

    def block(self, ready: Callable[[], bool], timeout: float | None = None) -> bool:
        """Wait in this thread. False means that `timeout` passed first."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while not ready():
            left = threading.TIMEOUT_MAX if deadline is None else deadline - time.monotonic()
            if left <= 0:
                return False
            woken = threading.Lock()
            woken.acquire()
            wake = woken.release
            self.waiters[wake] = None
            try:
                if not ready():
                    woken.acquire(timeout=min(left, threading.TIMEOUT_MAX))
            finally:
                self.waiters.pop(wake, None)
        return True

    async def wait(self, ready: Callable[[], bool]) -> None:
        """Wait on the running loop."""
        while not ready():
            wake, woken = _trio_waiter() if in_trio() else _asyncio_waiter()
            self.waiters[wake] = None
            try:
                if not ready():
                    await woken()
            finally:
                self.waiters.pop(wake, None)


async def outcome(future: Future[T]) -> T:
    """Wait on the running loop. If the caller is cancelled, the work goes on."""
    done = Notifier()
    future.add_done_callback(lambda _: done.notify())
    await done.wait(future.done)
    return future.result()


def _asyncio_waiter() -> tuple[Wake, Callable[[], Awaitable[None]]]:
    loop, thread = asyncio.get_running_loop(), threading.get_ident()
    future: asyncio.Future[None] = loop.create_future()

    def resolve() -> None:
        if not future.done():
            future.set_result(None)

    def wake() -> None:
        try:
            resolve() if threading.get_ident() == thread else loop.call_soon_threadsafe(resolve)
        except RuntimeError:  # The waiter's loop has closed.
            return

    return wake, lambda: future


def _trio_waiter() -> tuple[Wake, Callable[[], Awaitable[None]]]:
    import trio

    token, event = trio.lowlevel.current_trio_token(), trio.Event()

    def wake() -> None:
        with contextlib.suppress(trio.RunFinishedError):
            token.run_sync_soon(event.set)

    return wake, event.wait
