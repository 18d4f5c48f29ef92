"""PostgreSQL as a `Database` and a `WakeScheduler`, for any thread, loop or forked child."""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import psycopg

from drover.concurrency import bridge
from drover.concurrency.errands import Errands, Report
from drover.concurrency.process import ProcessBound
from drover.storage.postgres.connections import Connections, Settings
from drover.storage.postgres.hints import Hints
from drover.storage.postgres.link import CLOCK, Link
from drover.storage.postgres.schema import set_up
from drover.storage.postgres.writer import Writer
from drover.storage.sql.database import Operation, Row, Sql
from drover.storage.wake import LocalWake

T = TypeVar("T")

_CLOSING_SECONDS = 5.0

# What a forked child has of its parent's. To collect it would run its tasks' clean-up here.
_inherited: list[object] = []


class PostgresDatabase(ProcessBound):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._start_afresh()
        super().__init__()

    def _start_afresh(self) -> None:
        self._wake = LocalWake()
        self._errands = Errands(self._send)
        self._connections = Connections(self._settings)
        self._writer = Writer(self._settings, self._connections)
        self._hints = Hints(self._settings, self._connections, self._wake.notify)

    async def write(self, operation: Operation[T]) -> T:
        outcome: T = await self._errands.run(operation)
        return outcome

    async def read(self, operation: Operation[T]) -> T:
        reading = self._connections.use(lambda link: operation(_Reading(link)))
        with self._translated():
            return await bridge.call_apart(reading)

    async def inspect(self, operation: Operation[T]) -> T:
        """Read the tables as they are at one moment, however long it takes. Creates none."""
        with self._translated():
            async with self._settings.own_link() as link:
                await set_up(link, self._settings.begin(link), may_create=False)
                link.patience = None
                await link.exchange("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")
                return await operation(_Reading(link))

    async def notify(self) -> None:
        await self._wake.notify()
        bridge.call_soon(self._hints.send)

    async def wait(self, timeout: float) -> None:
        if not self._hints.listening and self._connections.is_open:
            bridge.call_soon(self._hints.listen)
        await self._wake.wait(timeout)

    def close(self) -> None:
        async def close() -> None:
            await self._hints.close()
            await self._connections.close()

        if bridge.is_running():
            with contextlib.suppress(TimeoutError):
                bridge.submit(close()).result(_CLOSING_SECONDS)

    at_exit = close

    def after_fork(self, in_child: bool) -> None:
        if in_child:
            _inherited.append(vars(self).copy())
            self._start_afresh()

    def _send(self, operations: list[Operation[Any]], report: Report) -> None:
        def submit() -> None:
            outcomes = asyncio.gather(*map(self._writer.submit, operations))
            outcomes.add_done_callback(lambda _: report(outcomes.result()))

        bridge.call_soon(submit)

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:  # It has the connection, and so the password.
            raise self._settings.address.failure(error) from None


class _Reading(Sql):
    """Each answer brings the time along, so that asking for it costs no round trip."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._now: float | None = None

    async def all(self, statement: str, *parameters: object) -> Sequence[Row]:
        link = self._link
        _, rows, [(self._now,)] = await link.exchange(
            link.in_schema, link.bind(statement, *parameters), CLOCK
        )
        return rows

    async def now(self) -> float:
        if self._now is None:
            _, [(self._now,)] = await self._link.exchange(self._link.in_schema, CLOCK)
        return self._now
