"""An asyncio loop for one of workerd's contexts: a request, or an incarnation of an object.

All contexts share one interpreter, but none may use another's timers, sockets or storage. So each
has a loop of its own, which the shim steps from within that context.
"""

import asyncio
import contextlib
import logging
import sys
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from drover_effect import ConfigError

T = TypeVar("T")

_PASSES_PER_STEP = 200  # Then workerd gets a turn, so that a busy task cannot starve I/O.


class _NoSockets:
    def select(self, timeout: float | None) -> list[Any]:
        return []


class ContextLoop(asyncio.BaseEventLoop):
    """`pump` is the shim's: it calls `step` when that is due, or after `pump.wake()`."""

    _is_stepping = False
    _ready: Any
    _scheduled: Any
    _run_once: Callable[[], None]
    _asyncgen_firstiter_hook: Any
    _asyncgen_finalizer_hook: Any

    def __init__(self, pump: Any) -> None:
        super().__init__()
        self.pump = pump
        self.is_dead = False
        """Its context is gone, so any I/O would be done in the name of another."""
        self.on_close = contextlib.ExitStack()
        self._selector = _NoSockets()
        self._clock_resolution = 0.001  # That of workerd's timers.

    def step(self) -> float | None:
        """Run what is ready. Gives the seconds until more is, or `None` if no timer is set."""
        self._is_stepping = True
        asyncio._set_running_loop(self)
        sys.set_asyncgen_hooks(self._asyncgen_firstiter_hook, self._asyncgen_finalizer_hook)
        try:
            for _ in range(_PASSES_PER_STEP):
                # A stray task's exit must not stall every other task.
                with contextlib.suppress(SystemExit, KeyboardInterrupt):
                    self._run_once()
                if not self._ready:
                    break
        finally:
            asyncio._set_running_loop(None)
            self._is_stepping = False
        if self._ready:
            return 0
        timers = (timer.when() for timer in self._scheduled if not timer.cancelled())
        due = min(timers, default=None)
        return None if due is None else max(0, due - self.time())

    def bury(self) -> None:
        """Unwind the tasks of a dead context, so that they let go of what contexts share."""
        self.is_dead = True
        for task in asyncio.all_tasks(self):
            task.cancel()
        level = logging.root.manager.disable
        logging.disable()  # Its runs would report failure, though they go on in its successor.
        try:
            self.step()
        finally:
            logging.disable(level)
        self.close()

    def close(self) -> None:
        self.on_close.close()
        super().close()

    def is_running(self) -> bool:
        return self._is_stepping

    def run_in_executor(  # type: ignore[override]
        self, executor: object, func: Callable[..., T], *args: Any
    ) -> asyncio.Future[T]:
        """There are no threads, so `asyncio.to_thread` makes its call on the spot."""
        future: asyncio.Future[T] = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        return future

    def _refuse_sockets(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ConfigError(
            "There are no sockets here. For HTTP, ask for Service[httpx.AsyncClient], or use "
            "httpx.AsyncClient(transport=FetchTransport())."
        )

    create_connection = create_server = getaddrinfo = _refuse_sockets

    def _call_soon(self, *args: Any) -> Any:
        self._write_to_self()
        return super()._call_soon(*args)  # type: ignore[misc]

    def _write_to_self(self) -> None:
        if not (self._is_stepping or self.is_dead):
            self.pump.wake()

    def _process_events(self, events: object) -> None:
        pass


def this_loop() -> ContextLoop:
    loop = asyncio.get_running_loop()
    assert isinstance(loop, ContextLoop)
    return loop
