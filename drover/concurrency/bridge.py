"""The one loop on which asyncio-only libraries live, so that any loop or thread can use them.

No user code runs there, so it is always safe to block on it.
"""

import asyncio
import contextvars
import sys
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from drover.concurrency.loop_thread import LoopThread
from drover.concurrency.notifier import outcome
from drover_effect import ConfigError

T = TypeVar("T")

_thread = LoopThread("drover-bridge")


def is_running() -> bool:
    return _thread.has_started


def submit(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """Start `coroutine` on the bridge."""
    if sys.platform == "emscripten":
        coroutine.close()
        raise ConfigError(
            "This method blocks, and there are no threads here. Use its async form in an "
            "`async def`, as in `await state.aio.get()`."
        )
    return asyncio.run_coroutine_threadsafe(coroutine, _thread.loop)


def in_background(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """Start what nobody will block on. Pyodide has no threads, so there it shares this loop."""
    loop = asyncio.get_running_loop() if sys.platform == "emscripten" else _thread.loop
    return asyncio.run_coroutine_threadsafe(coroutine, loop)


def call_soon(callback: Callable[[], None]) -> None:
    """Have the bridge call this. Tasks that it starts keep none of the caller's context alive."""
    _thread.loop.call_soon_threadsafe(callback, context=contextvars.Context())


async def call(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run `coroutine` on the bridge. If the caller is cancelled, it finishes all the same."""
    if asyncio._get_running_loop() is _thread.loop:
        return await coroutine
    return await call_apart(coroutine)


async def call_apart(coroutine: Coroutine[Any, Any, T]) -> T:
    """Like `call`, but out of reach of the cancellation of a caller that is on the bridge too."""
    return await outcome(submit(coroutine))
