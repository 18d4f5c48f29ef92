"""The pool, and riding out the times when the server cannot be reached. Lives on the bridge."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import psycopg
from psycopg.pq import TransactionStatus
from psycopg_pool import AsyncConnectionPool

from drover.storage.postgres.address import Address
from drover.storage.postgres.link import Link
from drover.storage.postgres.schema import set_up
from drover.storage.sql.database import Row

T = TypeVar("T")

_RETRY_SECONDS = 0.1
_LONGEST_STALL_SECONDS = 5.0


@dataclass(frozen=True, slots=True)
class Settings:
    """As `PostgresStorage` describes them."""

    address: Address
    schema: str
    lease: float
    timeout: float
    connections: int

    def begin(self, link: Link) -> list[str]:
        """The start of every transaction that writes, whatever the server's defaults are."""
        # A frozen process must lose its locks well before those who wait for them lose a lease.
        stall = int(min(_LONGEST_STALL_SECONDS, self.lease / 3) * 1000)
        return [
            "BEGIN ISOLATION LEVEL READ COMMITTED",
            f"""{link.in_schema},
            set_config('idle_in_transaction_session_timeout', '{stall}', TRUE),
            set_config('lock_timeout', '{int(self.timeout * 1000)}', TRUE),
            CASE current_setting('synchronous_commit')
                WHEN 'off' THEN set_config('synchronous_commit', 'on', TRUE) END""",
        ]

    @contextlib.asynccontextmanager
    async def own_link(self) -> AsyncIterator[Link]:
        """One that is not the pool's."""
        connection = await psycopg.AsyncConnection.connect(**self.options)
        try:
            yield self.link(connection)
        finally:
            await connection.close()

    @property
    def options(self) -> dict[str, Any]:
        return {**self.address.options, "prepare_threshold": None}

    def link(self, connection: psycopg.AsyncConnection[Row]) -> Link:
        return Link(connection, self.schema, patience=2 * self.timeout)


class Connections:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._pool: AsyncConnectionPool[Any] | None = None
        self._opening: asyncio.Task[AsyncConnectionPool[Any]] | None = None
        self._turns = asyncio.Semaphore(settings.connections)
        self._has_connected = False
        self._lost_at: float | None = None

    @property
    def is_open(self) -> bool:
        return self._pool is not None

    async def use(self, work: Callable[[Link], Awaitable[T]]) -> T:
        """Call `work` again after a lost connection or a deadlock, until `timeout` has passed.

        A server that has never answered is not waited for: more likely the URL is wrong. Nor
        is one that has been gone for that long already.
        """
        deadline = None
        while True:
            try:
                async with self._turns:
                    return await self._attempt(work)
            except psycopg.Error as error:
                deadline = deadline or (self._lost_at or time.monotonic()) + self._settings.timeout
                if not (self._has_connected and is_passing(error)) or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(_RETRY_SECONDS)

    async def close(self) -> None:
        """A connection that is in use closes when its work is done."""
        if self._opening:
            await asyncio.wait([self._opening])
        await self._discard(self._pool)

    async def _attempt(self, work: Callable[[Link], Awaitable[T]]) -> T:
        pool, connection = self._pool or await self._opened(), None
        try:
            connection = await pool.getconn()
            return await work(self._settings.link(connection))
        except psycopg.Error as error:
            # The others are most likely dead too, or lead to what is no longer the primary.
            if connection is None or connection.closed or error.sqlstate == "25006":
                if pool is self._pool:
                    self._lost_at = time.monotonic()
                await self._discard(pool)
            raise
        finally:
            if connection:
                await _roll_back(self._settings.link(connection))
                await pool.putconn(connection)

    async def _opened(self) -> AsyncConnectionPool[Any]:
        """All who wait share one attempt."""
        if not self._opening or self._opening.done():
            self._opening = asyncio.create_task(self._open())
            self._opening.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._opening)

    async def _open(self) -> AsyncConnectionPool[Any]:
        """The first connection is made here, since a pool would not say why it failed."""
        settings = self._settings
        async with settings.own_link() as link:
            # Tables that vanish are being restored, or lost. Empty ones would hide that.
            await set_up(link, settings.begin(link), may_create=not self._has_connected)
        pool: AsyncConnectionPool[Any] = AsyncConnectionPool(
            kwargs=settings.options,
            min_size=1,
            max_size=settings.connections,
            timeout=min(settings.timeout, _LONGEST_STALL_SECONDS),
            open=False,
        )
        await pool.open()
        self._pool, self._has_connected, self._lost_at = pool, True, None
        return pool

    async def _discard(self, pool: AsyncConnectionPool[Any] | None) -> None:
        if pool and pool is self._pool:
            self._pool = None
            await pool.close()


def is_passing(error: psycopg.Error) -> bool:
    """A lost connection, a server that is stopping or full, a stall of ours, or a deadlock."""
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError)
    return error.sqlstate.startswith(("08", "57P", "53300", "25P03", "40"))


async def _roll_back(link: Link) -> None:
    if link.connection.info.transaction_status != TransactionStatus.IDLE:
        with contextlib.suppress(psycopg.Error):
            await link.exchange("ROLLBACK")
