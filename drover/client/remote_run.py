"""Following a host's run through broken connections and restarts, for a `RunHandle`."""

import asyncio
import concurrent.futures
import logging
import threading
import time
from collections.abc import Coroutine
from typing import Any

import anyio

from drover.api.errors import ApiError, ApiTag
from drover.api.schemas import EVENTS
from drover.api.shapes import RunListing, RunView
from drover.client.connection import Connection, PassingError, backoff, parsed, segment
from drover.client.frames import Frames
from drover.concurrency import bridge
from drover.concurrency.notifier import Notifier, in_trio
from drover.concurrency.process import ProcessBound, before_closing
from drover_effect import (
    ErrorTag,
    Event,
    Intent,
    RunError,
    RunResult,
    Usage,
    closing_events,
)

log = logging.getLogger("drover")

_DELIVERY_SECONDS = 15.0
_QUIET_SECONDS = 10.0
_AS_RUN_ERROR: dict[ApiTag, ErrorTag] = {
    "AuthenticationError": "ConfigError",
    "ForbiddenError": "ConfigError",
    "RequestError": "ConfigError",
    "NotFoundError": "ResumeError",
}


class Background(ProcessBound):
    """What a client has under way on the bridge."""

    def __init__(self) -> None:
        self.futures: set[concurrent.futures.Future[None]] = set()
        super().__init__()

    def start(self, work: Coroutine[Any, Any, None]) -> concurrent.futures.Future[None]:
        future = bridge.submit(work)
        self.futures.add(future)
        future.add_done_callback(self.futures.discard)
        return future

    def after_fork(self, in_child: bool) -> None:
        if in_child:
            self.futures = set()


_stops = Background()


def wait_for_stops() -> None:
    """An abort must reach the host even if the program ends straight after asking for it."""
    concurrent.futures.wait(_stops.futures.copy(), _DELIVERY_SECONDS)


before_closing(wait_for_stops)


class RemoteRun:
    """The events and result of a host's run. It holds no connection until someone reads."""

    def __init__(
        self, connection: Connection, followers: Background, run_id: str, after: int
    ) -> None:
        self.run_id = run_id
        self.events: list[Event] = []
        self.result: RunResult[Any] | None = None
        self.on_event = Notifier()
        self.on_result = Notifier()
        self._connection = connection
        self._followers = followers
        self._path = f"/v1/runs/{segment('run_id', run_id)}"
        self._cursor = after
        self._ended_at: float | None = None
        self._unstarted = threading.Lock()

    def before_awaiting(self) -> None:
        if self._unstarted.acquire(blocking=False):
            # A cancelled future calls back in the closer's thread, and only the bridge may write.
            following = self._followers.start(self._follow())
            following.add_done_callback(lambda _: self.result or bridge.submit(self._give_up(_)))

    before_blocking = before_awaiting

    def has_result(self) -> bool:
        self.before_awaiting()
        return self.result is not None

    def stop(self, stop: Intent) -> None:
        if self.result is None:
            delivery = _stops.start(self._deliver(stop))
            if not (asyncio._get_running_loop() or in_trio()):
                concurrent.futures.wait([delivery], _DELIVERY_SECONDS)

    def wait_while_ending(self) -> None:
        """The run is the host's, so it outlives this program."""

    def wind_down(self) -> float:
        return 0.0

    async def _deliver(self, stop: Intent) -> None:
        try:
            await self._connection.ask("POST", f"{self._path}/{stop}", RunListing)
        except Exception as error:
            log.error("Could not %s run %r: %s", stop, self.run_id, error)

    async def _follow(self) -> None:
        waits, warn_at = backoff(), time.monotonic() + _QUIET_SECONDS
        while True:
            seen, wait = len(self.events), 0.0
            try:
                await self._read_stream()
                # A stream also ends when its host shuts down, so only the run itself can tell.
                query = {"messages": True}
                run = await self._connection.ask("GET", self._path, RunView, query=query)
                if run.status not in ("queued", "running") and run.cursor <= self._cursor:
                    return self._finish(_result_of(run), self._ended_at or run.updated_at)
            except ApiError as error:
                if error.status not in (429, 503):
                    raise
                wait = error.retry_after if isinstance(error, PassingError) else 0.0
                if len(self.events) == seen and time.monotonic() > warn_at:
                    log.warning("Still trying to follow run %r: %s", self.run_id, error)
                    warn_at = time.monotonic() + 6 * _QUIET_SECONDS
            if len(self.events) > seen:
                waits, warn_at = backoff(), time.monotonic() + _QUIET_SECONDS
            await anyio.sleep(wait + next(waits))

    async def _read_stream(self) -> None:
        headers = {"accept": "text/event-stream", "last-event-id": str(self._cursor)}
        async with self._connection.open("GET", f"{self._path}/events", None, headers) as response:
            frames = Frames()
            async for chunk in response.aiter_raw():
                for cursor, data in frames.feed(chunk):
                    event = parsed(EVENTS, data)
                    self._cursor = cursor or self._cursor
                    # A replay has a `run_end` for each pause. A handle has one, which is its last.
                    if event.kind == "run_end" and event.run_id == self.run_id:
                        self._ended_at = event.time
                    else:
                        self._ended_at = None
                        self.events.append(event)
                self.on_event.notify()

    async def _give_up(self, following: concurrent.futures.Future[None]) -> None:
        if self.result:
            return
        cause = "The client was closed." if following.cancelled() else following.exception()
        tag = _AS_RUN_ERROR.get(cause.tag) if isinstance(cause, ApiError) else None
        error = RunError(
            tag or "InternalError",
            f"Run {self.run_id!r} cannot be followed, which does not mean that it failed. {cause}",
        )
        if not following.cancelled():
            log.error("%s", error)
        result: RunResult[Any] = RunResult(
            self.run_id, "error", None, "", error, [], 0, Usage(), []
        )
        self.events += closing_events(result, time.time())[:-1]
        self._finish(result, time.time())

    def _finish(self, result: RunResult[Any], at: float) -> None:
        self.result = result
        self.events.append(closing_events(result, at)[-1])
        self.on_event.notify()
        self.on_result.notify()


def _result_of(run: RunView) -> RunResult[Any]:
    assert run.status != "queued" and run.status != "running"
    return RunResult(
        run.run_id,
        run.status,
        run.output,
        run.final_text,
        run.error,
        run.pending,
        run.turns,
        run.usage,
        run.messages or [],
    )
