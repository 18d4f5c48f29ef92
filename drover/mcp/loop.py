"""The loop on which every MCP connection lives, so that runs on any loop can share them."""

import asyncio
from collections.abc import Collection, Coroutine
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, TypeVar

from drover.concurrency.loop_thread import LoopThread
from drover.concurrency.notifier import outcome
from drover.concurrency.process import ProcessBound

if TYPE_CHECKING:
    from drover.mcp.session import Session

T = TypeVar("T")

thread = LoopThread("drover-mcp")


class _Sessions(ProcessBound):
    def __init__(self) -> None:
        self.open: set[Session] = set()
        self._inherited: list[object] = []
        super().__init__()

    def after_fork(self, in_child: bool) -> None:
        if in_child:  # They are the parent's to close, so they must not even be collected.
            self._inherited.append(self.open)
            self.open = set()

    def at_exit(self) -> None:
        if self.open:
            submit(end(self.open)).result(timeout=15)


_sessions = _Sessions()


def keep(session: "Session") -> None:
    """See that a session ends at exit, if not before."""
    _sessions.open.add(session)
    session.task.add_done_callback(lambda _: _sessions.open.discard(session))


def is_open(session: "Session") -> bool:
    """Whether it has yet to end, and belongs to this process."""
    return session in _sessions.open


async def end(sessions: Collection["Session"]) -> None:
    if ending := list(filter(is_open, sessions)):
        for session in ending:
            session.end()
        await asyncio.wait([session.task for session in ending])


def submit(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(coroutine, thread.loop)


async def call(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run `coroutine` on the MCP loop. If the caller is cancelled, so is it."""
    future = submit(coroutine)
    try:
        return await outcome(future)
    finally:
        future.cancel()
