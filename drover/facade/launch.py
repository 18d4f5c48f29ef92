"""A run's life between its caller and its event loop."""

import contextvars
import os
import threading
import time
from collections.abc import Awaitable, Callable
from typing import Any

from drover.concurrency.notifier import Notifier
from drover.concurrency.process import before_closing
from drover.facade.placement import Place, background, callers_place
from drover.facade.signal import AbortSignal
from drover_effect import (
    Control,
    Event,
    RunResult,
    Stop,
    closing_events,
    cut_off,
    unstarted,
)

WIND_DOWN_SECONDS = 5.0
"""How long running tools get when the program is ending."""

Work = Callable[["Launch", Place], Awaitable[RunResult[Any]]]


_unfinished: set["Launch"] = set()


class Launch:
    """Places a run, passes on requests to stop, and holds its events and result for readers."""

    def __init__(self, run_id: str, can_pause: bool) -> None:
        self.run_id = run_id
        self.control = Control(can_pause)
        self.events: list[Event] = []
        self.result: RunResult[Any] | None = None
        self.ended_at: float | None = None  # As recorded.
        self.on_event = Notifier()
        self.on_result = Notifier()
        self.on_finish: list[Callable[[], None]] = []
        self._outcome: RunResult[Any] | None = None
        self._work: Work | None = None
        self._place: Place | None = None
        self._settled = False
        self._placing = threading.Lock()
        self._deadline: float | None = None

    def start(self, work: Work, signal: AbortSignal | None) -> None:
        self._work = work
        self._context = contextvars.copy_context()
        self._place = callers_place()
        if signal:
            self.on_finish.append(signal.listen(self.abort))
        _unfinished.add(self)
        self._place.start(self, self._context)

    def fail(self, error: BaseException) -> None:
        """End a run that cannot start."""
        _unfinished.add(self)
        self._outcome = unstarted(self.run_id, error)
        self.finish()

    def publish(self, event: Event) -> None:
        self.events.append(event)
        if self.on_event.waiters:
            self.on_event.notify()

    def abort(self) -> None:
        self.stop("abort")

    def stop(self, stop: Stop) -> None:
        if self.result is None:
            self.control.request(stop)
            if self._settled and self._place:
                self._place.call_soon(self.control.enforce)

    def before_awaiting(self) -> None:
        """End a run whose loop was closed under it, since nothing else will."""
        if self._place and self._place.is_closed:
            self.finish()

    def before_blocking(self) -> None:
        """Make sure that the run can go on while this thread waits for it."""
        self.before_awaiting()
        if self._place and not self.result and self._place.needs_this_thread:
            with self._placing:
                moved = None if self._settled else background()
                if moved is None or moved.needs_this_thread:
                    raise RuntimeError(
                        "This would block the event loop that the run needs. "
                        "Use `await handle.result`, `async for`, `async with` or `storage.aio`."
                    )
                self._place = moved
            # The first place may still enter its context, and two threads cannot share one.
            moved.start(self, self._context.copy())

    def wait_while_ending(self) -> None:
        """Pause, and wait a bounded time for that."""
        seconds = self.wind_down()
        if self._place and not (self._place.is_closed or self._place.needs_this_thread):
            self.on_result.block(self.has_result, seconds)

    def has_result(self) -> bool:
        return self.result is not None

    # What a place calls:

    def settle_in(self, place: Place) -> bool:
        with self._placing:
            self._settled |= place is self._place
        return place is self._place

    async def work(self) -> None:
        assert self._work and self._place
        try:
            self._outcome = await self._work(self, self._place)
        except GeneratorExit:
            raise
        except BaseException as error:
            self._outcome = unstarted(self.run_id, error)

    def wind_down(self) -> float:
        self._deadline = self._deadline or time.monotonic() + WIND_DOWN_SECONDS
        self.stop("pause")
        return max(0.0, self._deadline - time.monotonic())

    def abandon(self) -> None:
        self.stop("abandon")

    def finish(self) -> None:
        try:
            _unfinished.remove(self)
        except KeyError:
            return
        result = self._outcome or cut_off(self.run_id)
        while self.on_finish:
            self.on_finish.pop()()
        self._work = None
        # The result comes first: whoever has seen `run_end` can read it without blocking.
        self.result = result
        self.events += closing_events(result, self.ended_at or time.time())
        self.on_event.notify()
        self.on_result.notify()


def _pause_all() -> None:
    launches = _unfinished.copy()
    for launch in launches:
        launch.wind_down()
    for launch in launches:
        launch.wait_while_ending()


def _disown_all() -> None:
    """In a forked child, the parent's runs will never end, so their handles end now."""
    for launch in _unfinished.copy():
        launch.on_event, launch.on_result = Notifier(), Notifier()
        launch.finish()


before_closing(_pause_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
