"""Sharing the stop signals with the ASGI server that a host is mounted in."""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

import sniffio


@contextmanager
def overhearing(stop: Callable[[], None]) -> Iterator[None]:
    """Call `stop` as soon as the server is told to shut down.

    A server ends the lifespan only after its last request, which an event stream would put off
    for ever.
    """
    if sniffio.current_async_library() != "asyncio":
        yield
        return
    loop = asyncio.get_running_loop()
    theirs = {number: handler for number in _STOPS if (handler := _handler_of(number))}

    def ours(number: int, frame: FrameType | None) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(stop)
        theirs[signal.Signals(number)](number, frame)

    for number in theirs:
        signal.signal(number, ours)
    try:
        yield
    finally:
        for number, handler in theirs.items():
            if signal.getsignal(number) is ours:
                signal.signal(number, handler)


def stop_the_server() -> None:
    """As a supervisor would, so that the process ends and is replaced. Never a plain kill."""
    if _handler_of(signal.SIGTERM):
        signal.raise_signal(signal.SIGTERM)


_STOPS = (signal.SIGINT, signal.SIGTERM)


def _handler_of(number: int) -> Callable[[int, FrameType | None], object] | None:
    handler = signal.getsignal(number)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        return None
    return None if handler is signal.default_int_handler else handler
