"""The two ways in which a state's one body of logic waits: on an event loop, or by blocking."""

import asyncio
import time
from collections.abc import Awaitable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import anyio

from drover.concurrency import bridge

T = TypeVar("T")


class Waiting:
    async def for_storage(self, call: Coroutine[Any, Any, T]) -> T:
        with anyio.CancelScope(shield=True):  # What is stored must be announced.
            result = await call
        return result  # noqa: RET504 (to mypy, the scope might swallow an error)

    async def for_hook(self, rest: Awaitable[object]) -> None:
        await rest

    async def sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)


class InThisThread(Waiting):
    """Never suspends, so the user's functions run in the caller's thread, and not on the bridge."""

    async def for_storage(self, call: Coroutine[Any, Any, T]) -> T:
        return bridge.submit(call).result()

    async def for_hook(self, rest: Awaitable[object]) -> None:
        with ThreadPoolExecutor(1) as thread:  # This one may have a loop already.
            thread.submit(asyncio.run, super().for_hook(rest)).result()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)
