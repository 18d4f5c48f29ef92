"""Running on an asyncio loop."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Sequence
from contextvars import Context
from typing import TYPE_CHECKING, Any

import anyio

from drover_effect import Job

if TYPE_CHECKING:
    from drover.facade.placement import Guest

CLEAN_UP_SECONDS = 1.0


class _ShelteredTask(asyncio.Task[None]):
    """A task that outlasts the teardown of its loop, long enough for its run to pause.

    `asyncio.run` ends by cancelling every task while the loop is stopped, and then runs the loop
    until they are done. Nothing else cancels on a stopped loop, so that tells the two apart.
    """

    on_teardown: Callable[[], None] | None = None

    def cancel(self, msg: Any = None) -> bool:
        if self.on_teardown is None or self.done() or self.get_loop().is_running():
            return super().cancel(msg)
        self.on_teardown()
        return False


def _carry_on() -> None:
    """A tool's task has nothing to do at teardown: its run's task pauses the run."""


class AsyncioPlace:
    """`thread` is the one that drives a caller's loop, and `None` for the background loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop, thread: int | None) -> None:
        self._loop = loop
        self._thread = thread
        self._task: asyncio.Task[None] | None = None  # The loop keeps only a weak reference.

    @classmethod
    def here(cls, loop: asyncio.AbstractEventLoop) -> "AsyncioPlace":
        return cls(loop, threading.get_ident())

    def start(self, guest: "Guest", context: Context) -> None:
        schedule = self._loop.call_soon if self._thread else self._loop.call_soon_threadsafe
        schedule(self._begin, guest, context)

    def _begin(self, guest: "Guest", context: Context) -> None:
        if not guest.settle_in(self):
            return

        def on_teardown() -> None:
            self._loop.call_later(guest.wind_down(), guest.abandon)

        def on_done(_: object) -> None:
            self._task = None  # With no cycle left, the run is freed without the garbage collector.
            guest.finish()

        self._task = task = _ShelteredTask(guest.work(), loop=self._loop, context=context)
        task.on_teardown = on_teardown
        task.add_done_callback(on_done)

    def call_soon(self, callback: Callable[[], None]) -> None:
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(callback)

    @property
    def needs_this_thread(self) -> bool:
        if self._loop.is_running():
            return asyncio._get_running_loop() is self._loop
        return self._thread == threading.get_ident()

    @property
    def is_closed(self) -> bool:
        return self._loop.is_closed()

    async def run_all(self, jobs: Sequence[Job]) -> None:
        if not jobs:
            return
        tasks = [_ShelteredTask(job(), loop=self._loop) for job in jobs]
        for task in tasks:
            task.on_teardown = _carry_on
        try:
            await asyncio.wait(tasks)
        except asyncio.CancelledError:
            await _cancel(tasks)
            raise


async def _cancel(tasks: list[_ShelteredTask]) -> None:
    """Cancel once, as asyncio code expects, so that an `await` in a `finally` still works.

    A task that is still going after that gets a second cancel, and is then left to itself.
    """
    for seconds in (CLEAN_UP_SECONDS, CLEAN_UP_SECONDS / 10):
        for task in tasks:
            task.on_teardown = None
            task.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.wait(tasks, timeout=seconds)
