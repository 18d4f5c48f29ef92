"""Where a run executes: on its caller's loop, or on the shared background one."""

import asyncio
import sys
from collections.abc import Callable
from contextvars import Context
from typing import Protocol

from drover.concurrency.loop_thread import LoopThread
from drover.concurrency.notifier import in_trio
from drover.facade.on_asyncio import AsyncioPlace
from drover_effect import Tasks

_background = LoopThread("drover")


class Guest(Protocol):
    """A run, as its place sees it."""

    def settle_in(self, place: "Place") -> bool:
        """Called just before the first step. False means that the run has moved elsewhere."""

    async def work(self) -> None: ...

    def wind_down(self) -> float:
        """Pause. Gives the seconds that running tools have left."""

    def abandon(self) -> None:
        """Stop waiting for running tools."""

    def finish(self) -> None:
        """Called once, when the task is gone, even if it never took a step."""


class Place(Tasks, Protocol):
    """One event loop."""

    def start(self, guest: Guest, context: Context) -> None: ...

    def call_soon(self, callback: Callable[[], None]) -> None:
        """From any thread. Does nothing if the loop has closed."""

    @property
    def needs_this_thread(self) -> bool:
        """Whether blocking the current thread would freeze the loop."""

    @property
    def is_closed(self) -> bool: ...


def background() -> Place:
    return AsyncioPlace(_background.loop, None)


def callers_place() -> Place:
    """The running loop, unless there is none or it is a notebook's, which cells often block."""
    if in_trio():
        from drover.facade.on_trio import TrioPlace

        return TrioPlace()
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        return background()
    return background() if _in_notebook() else AsyncioPlace.here(loop)


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")
