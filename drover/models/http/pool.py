"""Connections that belong to an event loop, outlive its runs, and close with it.

httpcore's own pool scans every connection for every request, which is quadratic under load.
So each httpx transport here has one connection, and the idle ones wait on a stack.
"""

import asyncio
import contextlib
import time
from collections import defaultdict, deque
from collections.abc import AsyncGenerator, AsyncIterator
from typing import TYPE_CHECKING

import anyio.lowlevel
import httpx

from drover.concurrency.process import ProcessBound
from drover.models.http.connecting import KEEP_IDLE_SECONDS, connect
from drover.models.http.turnstile import Turnstile

if TYPE_CHECKING:
    from drover.models.http.on_aiohttp import Session

_CLOSE_SECONDS = 1.0


class Pool:
    """The idle connections of one loop, by origin."""

    def __init__(self, loop: object) -> None:
        self._idle: defaultdict[str, deque[tuple[float, httpx.AsyncBaseTransport]]]
        self._idle = defaultdict(deque)
        self._sessions: dict[str, Session] = {}
        self._only: httpx.AsyncBaseTransport | None = None
        self.turnstile = Turnstile()
        self._closer = self._close_with(loop)

    @staticmethod
    async def of_this_loop() -> "Pool":
        loop = anyio.lowlevel.current_token().native_token
        if (pool := _pools.of_loop.get(loop)) is None:
            _pools.forget_closed_loops()
            pool = _pools.of_loop[loop] = Pool(loop)
            await anext(pool._closer)
        return pool

    def use(self, transport: httpx.AsyncBaseTransport) -> None:
        """Send everything through `transport`, on a platform that has no sockets."""
        self._only = transport

    async def _close_with(self, loop: object) -> AsyncGenerator[None, None]:
        # A loop finalises its open generators as it ends. That takes no task to wait for it.
        try:
            yield
        finally:
            _pools.of_loop.pop(loop, None)
            await self.close()

    async def close(self) -> None:
        for idle in list(self._idle.values()):
            while idle:
                await _close(idle.pop()[1])
        while self._sessions:
            await _close(self._sessions.popitem()[1])

    def abandon(self) -> None:
        """In place of `close`, which needs the loop to run."""
        for session in self._sessions.values():
            session.abandon()

    def session(self, origin: str) -> "Session":
        """aiohttp keeps a pool of its own."""
        if origin not in self._sessions:
            from drover.models.http.on_aiohttp import Session

            self._sessions[origin] = Session(origin)
        return self._sessions[origin]

    @contextlib.asynccontextmanager
    async def transport(
        self, origin: str, *, fresh: bool = False
    ) -> AsyncIterator[httpx.AsyncBaseTransport]:
        """The connection used last, which is the likeliest to be open still, or a new one.

        `fresh` is for a request that cannot be sent again: a server may close an idle connection
        just as it goes out.
        """
        if self._only:
            yield self._only
            return
        idle = self._idle[origin]
        if fresh and idle:  # The new one takes its place, or they would pile up.
            await _close(idle.popleft()[1])
        transport = idle.pop()[1] if idle and not fresh else connect(origin)
        try:
            yield transport
        except BaseException:
            await _close(transport)
            raise
        self._idle[origin].append((time.monotonic(), transport))
        await self._close_expired()

    async def _close_expired(self) -> None:
        """Those of every origin, since some may never be asked again."""
        oldest = time.monotonic() - KEEP_IDLE_SECONDS
        for origin, idle in list(self._idle.items()):
            while idle and idle[0][0] < oldest:
                await _close(idle.popleft()[1])
            if not self._idle.get(origin):
                self._idle.pop(origin, None)


class _Pools(ProcessBound):
    """The pool of each loop."""

    def __init__(self) -> None:
        self.of_loop: dict[object, Pool] = {}
        super().__init__()

    def forget_closed_loops(self) -> None:
        """One that is closed by hand finalises nothing."""
        for loop, pool in self.of_loop.copy().items():
            if isinstance(loop, asyncio.AbstractEventLoop) and loop.is_closed():
                self.of_loop.pop(loop, None)
                pool.abandon()

    def at_exit(self) -> None:
        """The background loop never ends, and aiohttp complains of a session left open."""
        for loop, pool in self.of_loop.copy().items():
            if isinstance(loop, asyncio.AbstractEventLoop) and loop.is_running():
                asyncio.run_coroutine_threadsafe(pool.close(), loop).result(_CLOSE_SECONDS)
            else:
                pool.abandon()

    def after_fork(self, in_child: bool) -> None:
        if in_child and self.of_loop:
            import ctypes

            # Never collect these: aiohttp would take the parent's sockets off its poller.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.of_loop))
            self.of_loop = {}


_pools = _Pools()


async def _close(transport: "httpx.AsyncBaseTransport | Session") -> None:
    with anyio.CancelScope(shield=True), contextlib.suppress(Exception):
        await transport.aclose()
