"""`Storage`: the three ports, and what an application can do with them."""

import functools
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import anyio

from drover.concurrency import bridge
from drover.concurrency.process import ProcessBound
from drover_effect import (
    Heartbeat,
    Intent,
    Operations,
    RunReader,
    StoragePorts,
    StoredEvent,
    StoredLog,
    require_cursor,
)

P = ParamSpec("P")
T = TypeVar("T")

_START_SECONDS = 10.0


def _blocking(
    operation: Callable[Concatenate[Operations, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Storage", P], T]:
    @functools.wraps(operation)
    def method(self: "Storage", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return bridge.submit(operation(self.aio, *args, **kwargs)).result()

    return method


class Storage(ProcessBound):
    """A place for runs. Share one between threads and event loops.

    Its methods block. Each has an async form on `aio`: `await storage.aio.get_run(run_id)`.
    To use an adapter of your own, pass its ports here.
    """

    _heartbeat: Heartbeat
    _beating: Future[None] | None

    def __init__(self, ports: StoragePorts) -> None:
        self.ports = ports
        self.aio = Operations(ports)
        self.after_fork(in_child=True)
        super().__init__()

    list_runs = _blocking(Operations.list_runs)
    get_run = _blocking(Operations.get_run)
    decide = _blocking(Operations.decide)
    cancel_run = _blocking(Operations.cancel_run)
    pause_run = _blocking(Operations.pause_run)
    export_conversation = _blocking(Operations.export_conversation)
    delete_conversation = _blocking(Operations.delete_conversation)

    def follow(self, run_id: str, after: int = 0) -> "Following":
        """A run's stored events past a cursor, for `for` or `async for`, from any process.

        It waits for more while the run goes on, and stops when the run has ended or paused.
        """

        def is_starting() -> bool:
            attempts = self._heartbeat.attempts.copy()
            return any(log.run_id == run_id and not log.has_written for log in attempts)

        return Following(RunReader(self.ports, run_id, require_cursor(after)), is_starting)

    def close(self) -> None:
        """Release connections and threads now. Never required; further use opens them again."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def attach(self, run_id: str, stop: Callable[[Intent], None]) -> StoredLog:
        """A log for one attempt. `stop` is called, from any thread, when the ledger asks it to."""
        log = StoredLog(self.ports, run_id)
        with self._lock:
            self._heartbeat.attempts[log] = stop
            if not self._beating:
                self._beating = bridge.submit(self._beat())
        return log

    def detach(self, log: StoredLog) -> None:
        """The attempt is over. If it lost its event loop, it could not give up its claim."""
        if self._heartbeat.attempts.pop(log, None) and log.claim:
            bridge.submit(log.close())

    async def _beat(self) -> None:
        while True:
            await self._heartbeat.beat()
            with self._lock:
                if not self._heartbeat.attempts:
                    self._beating = None
                    return

    def after_fork(self, in_child: bool) -> None:
        if in_child:
            self._heartbeat = Heartbeat(self.ports)
            self._lock = threading.Lock()
            self._beating = None


class Following:
    """One pass over a run's stored events."""

    def __init__(self, reader: RunReader, is_starting: Callable[[], bool]) -> None:
        self._reader = reader
        self._is_starting = is_starting
        self._events: deque[StoredEvent] = deque()

    async def _more(self) -> list[StoredEvent]:
        # `run_agent` and `resume_agent` return before their first write.
        with anyio.move_on_after(_START_SECONDS):
            while self._is_starting():
                await anyio.sleep(0.005)
        return await self._reader.more()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> StoredEvent:
        if not self._events:
            more = bridge.submit(self._more())
            try:
                self._events += more.result()
            finally:
                more.cancel()  # After Ctrl-C, it must not go on watching.
        if not self._events:
            raise StopIteration
        return self._events.popleft()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> StoredEvent:
        if not self._events:
            self._events += await self._more()
        if not self._events:
            raise StopAsyncIteration
        return self._events.popleft()
