"""`Storage`: the ports, and what an application can do with them."""

import functools
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, Concatenate, ParamSpec, Protocol, Self, TypeVar

from drover.concurrency import bridge
from drover.concurrency.process import ProcessBound
from drover.storage.following import Following
from drover_effect import (
    Intent,
    Operations,
    RunReader,
    StoragePorts,
    StoredLog,
    heartbeat,
    require_cursor,
)

P = ParamSpec("P")
T = TypeVar("T")


class Attempt(Protocol):
    """A run under way in this process."""

    run_id: str

    def stop(self, stop: Intent) -> None: ...

    def before_blocking(self) -> None:
        """Raises if the run could not go on while this thread waits for it."""


def _blocking(
    operation: Callable[Concatenate[Operations, P], Coroutine[Any, Any, T]],
    *,
    waits_for_run: bool = False,
) -> Callable[Concatenate["Storage", P], T]:
    @functools.wraps(operation)
    def method(self: "Storage", /, *args: P.args, **kwargs: P.kwargs) -> T:
        if waits_for_run:
            self._before_blocking_on(args[0] if args else kwargs.get("run_id"))
        return bridge.submit(operation(self.aio, *args, **kwargs)).result()

    return method


class Storage(ProcessBound):
    """A place for runs. Share one between threads and event loops.

    Its methods block. Each has an async form on `aio`: `await storage.aio.get_run(run_id)`.
    To use an adapter of your own, pass its ports here.
    """

    files: tuple[str, ...] = ()
    """What it keeps on this machine's disk. File tools never open these."""

    _attempts: dict[StoredLog, Attempt]
    _beating: Future[None] | None

    def __init__(self, ports: StoragePorts) -> None:
        self.ports = ports
        self.aio = Operations(ports)
        self.after_fork(in_child=True)
        super().__init__()

    list_runs = _blocking(Operations.list_runs)
    list_actions = _blocking(Operations.list_actions)
    get_run = _blocking(Operations.get_run)
    decide = _blocking(Operations.decide, waits_for_run=True)
    requeue = _blocking(Operations.requeue)
    cancel_run = _blocking(Operations.cancel_run, waits_for_run=True)
    pause_run = _blocking(Operations.pause_run)
    export_conversation = _blocking(Operations.export_conversation)
    delete_conversation = _blocking(Operations.delete_conversation)

    def follow(self, run_id: str, after: int = 0) -> Following:
        """A run's stored events past a cursor, for `for` or `async for`, from any process.

        It waits for more while the run goes on, and stops when the run has ended or paused.
        """
        return Following(
            RunReader(self.ports, run_id, require_cursor(after)),
            is_starting=lambda: any(not log.has_written for log in self._attempts_at(run_id)),
            before_blocking=lambda: self._before_blocking_on(run_id),
        )

    def close(self) -> None:
        """Release connections and threads now. Never required; further use opens them again."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def attach(self, attempt: Attempt) -> StoredLog:
        """A log for one attempt, which is stopped, from any thread, when the ledger asks."""
        log = StoredLog(self.ports)
        with self._lock:
            self._attempts[log] = attempt
            if not self._beating:
                self._beating = bridge.in_background(self._beat())
        return log

    def detach(self, log: StoredLog) -> None:
        """The attempt is over. If it lost its event loop, it could not give up its claim."""
        if self._attempts.pop(log, None) and log.claims():
            bridge.in_background(log.close())

    def _attempts_at(self, run_id: object) -> dict[StoredLog, Attempt]:
        return {log: run for log, run in self._attempts.copy().items() if run.run_id == run_id}

    def _before_blocking_on(self, run_id: object) -> None:
        for attempt in self._attempts_at(run_id).values():
            attempt.before_blocking()

    async def _beat(self) -> None:
        while True:
            await heartbeat(self.ports, self._attempts)
            with self._lock:
                if not self._attempts:
                    self._beating = None
                    return

    def after_fork(self, in_child: bool) -> None:
        if in_child:
            self._attempts = {}
            self._lock = threading.Lock()
            self._beating = None
