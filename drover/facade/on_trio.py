"""Running on a trio loop."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from contextvars import Context
from typing import TYPE_CHECKING

import trio

from drover_effect import Job

if TYPE_CHECKING:
    from drover.facade.placement import Guest


class TrioPlace:
    """A run is a system task, since `run_agent` has no nursery to put it in."""

    is_closed = False  # trio does not end before its system tasks do.

    def __init__(self) -> None:
        self._token = trio.lowlevel.current_trio_token()
        self._thread = threading.get_ident()

    def start(self, guest: "Guest", context: Context) -> None:
        trio.lowlevel.spawn_system_task(self._host, guest, context=context)

    async def _host(self, guest: "Guest") -> None:
        if not guest.settle_in(self):
            return
        done = trio.Event()
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(_wind_down_when_cancelled, guest, done)
                with trio.CancelScope(shield=True):
                    await guest.work()
                done.set()
        finally:
            guest.finish()

    def call_soon(self, callback: Callable[[], None]) -> None:
        with contextlib.suppress(trio.RunFinishedError):
            self._token.run_sync_soon(callback)

    @property
    def needs_this_thread(self) -> bool:
        return self._thread == threading.get_ident()

    async def run_all(self, jobs: Sequence[Job]) -> None:
        async with trio.open_nursery() as nursery:
            for job in jobs:
                nursery.start_soon(job)


async def _wind_down_when_cancelled(guest: "Guest", done: trio.Event) -> None:
    """trio cancels its system tasks when the main one ends."""
    try:
        await done.wait()
    except trio.Cancelled:
        with trio.move_on_after(guest.wind_down(), shield=True):
            await done.wait()
        guest.abandon()
        raise
