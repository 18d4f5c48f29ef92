"""A run's events as server-sent events: the stored ones, with the live ones in their places."""

import logging

import anyio
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from drover.host.live import Live, Subscription
from drover_effect import DroverError, RunReader, StoredEvent, position_at

PING_SECONDS = 15.0

log = logging.getLogger("drover")

_HEADERS = {"cache-control": "no-store", "x-accel-buffering": "no"}


class EventStream(Response):
    """Ends when the run has ended or paused. If it ends sooner, the client connects again."""

    media_type = "text/event-stream"

    def __init__(self, live: Live, run_id: str, reader: RunReader, after: int) -> None:
        self.init_headers(_HEADERS)
        self._live = live
        self._run_id = run_id
        self._reader = reader
        self._is_from_start = not after
        self._position = position_at(after)
        self._stored: list[StoredEvent] = []
        self._is_over = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._live.subscribe(self._run_id, from_start=self._is_from_start) as subscription:
            self._stored = await self._reader.so_far()
            if self._reader.is_at_rest and not self._stored:
                return await Response(status_code=204)(scope, receive, send)  # So browsers stop.
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._read, subscription)
                tasks.start_soon(_until_gone, receive, tasks.cancel_scope)
                await self._write(send, subscription)
                tasks.cancel_scope.cancel()
        return None

    async def _read(self, subscription: Subscription) -> None:
        """Stays one batch ahead of the subscriber at most. The log is its backlog."""
        try:
            while events := await self._reader.more():
                await subscription.changed.wait(lambda: not self._stored)
                self._stored = events
                subscription.changed.notify()
        except DroverError as error:
            log.warning("The events of run %r were cut off: %s", self._run_id, error)
        self._is_over = True
        subscription.changed.notify()

    async def _write(self, send: Send, subscription: Subscription) -> None:
        def has_news() -> bool:
            waiting = subscription.waiting
            is_due = bool(waiting) and waiting[0].position <= self._position
            return is_due or bool(self._stored) or self._is_over or self._live.is_closed

        while True:
            is_last = self._is_over or self._live.is_closed
            text = self._take(subscription) or ("" if is_last else ": ping\n\n")
            body = text.encode()
            await send({"type": "http.response.body", "body": body, "more_body": not is_last})
            if is_last:
                return
            with anyio.move_on_after(PING_SECONDS):
                await subscription.changed.wait(has_news)

    def _take(self, subscription: Subscription) -> str:
        frames, waiting = [], subscription.waiting

        def take_live(until: int) -> None:
            while waiting and waiting[0].position <= until:
                frames.append(f"data: {waiting.popleft().json}\n\n")

        stored, self._stored = self._stored, []
        for item in stored:
            self._position = position_at(item.cursor)
            take_live(self._position - 1)
            frames.append(f"id: {item.cursor}\ndata: {item.event.to_json()}\n\n")
        take_live(self._position)
        if stored:
            subscription.changed.notify()
        return "".join(frames)


async def _until_gone(receive: Receive, scope: anyio.CancelScope) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    scope.cancel()
