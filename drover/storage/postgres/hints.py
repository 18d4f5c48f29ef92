"""Passing hints between processes with LISTEN and NOTIFY. Lives on the bridge."""

import asyncio
import contextlib
import uuid
from collections.abc import Awaitable, Callable

import psycopg

from drover.storage.postgres.connections import Connections, Settings
from drover.storage.postgres.link import Link
from drover_effect import StorageError

_BETWEEN_HINTS_SECONDS = 0.05
_BETWEEN_CONNECTIONS_SECONDS = 1.0


class Hints:
    """Any failure loses a hint and nothing else."""

    def __init__(
        self, settings: Settings, connections: Connections, heard: Callable[[], Awaitable[None]]
    ) -> None:
        self._settings = settings
        self._connections = connections
        self._heard = heard
        self._origin = uuid.uuid4().hex
        self._is_due = False
        self._sending: asyncio.Task[None] | None = None
        self.listening: asyncio.Task[None] | None = None

    def send(self) -> None:
        self._is_due = True
        if not self._sending or self._sending.done():
            self._sending = asyncio.create_task(self._send())

    def listen(self) -> None:
        self.listening = self.listening or asyncio.create_task(self._listen())

    async def close(self) -> None:
        tasks = [task for task in (self._sending, self.listening) if task]
        self._sending = self.listening = None
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _send(self) -> None:
        while self._is_due:
            self._is_due = False
            with contextlib.suppress(psycopg.Error, StorageError):
                await self._connections.use(
                    lambda link: link.exchange(f"NOTIFY {_channel(link)}, '{self._origin}'")
                )
            await asyncio.sleep(_BETWEEN_HINTS_SECONDS)

    async def _listen(self) -> None:
        while True:
            with contextlib.suppress(psycopg.Error):
                async with self._settings.own_link() as link:
                    [[(process,)]] = await link.exchange("SELECT pg_backend_pid()")
                    if process != link.connection.info.backend_pid:
                        return  # A pooler would leave some other client listening.
                    await link.exchange(f"LISTEN {_channel(link)}")
                    async for hint in link.connection.notifies():
                        if hint.payload != self._origin:
                            await self._heard()
            await asyncio.sleep(_BETWEEN_CONNECTIONS_SECONDS)


def _channel(link: Link) -> str:
    return f"drover_{abs(link.lock_key('hints'))}"
