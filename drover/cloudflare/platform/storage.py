"""The SQL ports on a Durable Object's own SQLite."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, TypeVar

from drover.cloudflare.platform.interop import ffi, settled
from drover.cloudflare.platform.loop import this_loop
from drover.cloudflare.platform.statements import ObjectSql
from drover.concurrency.errands import Errands, Report
from drover.concurrency.inline import run_inline
from drover.storage.sql import sql_ports
from drover.storage.sql.database import Operation
from drover.storage.sql.owners import LocalOwners
from drover.storage.storage import Storage
from drover_effect import StorageError, printable

T = TypeVar("T")

_ANYTHING = """SELECT 1 FROM conversations UNION ALL SELECT 1 FROM states
    UNION ALL SELECT 1 FROM deployment WHERE safety_stop IS NOT NULL"""


class ObjectStorage(Storage):
    """For one incarnation, which is the only one that can reach `storage`. Use its `aio`."""

    def __init__(self, storage: Any) -> None:
        super().__init__(sql_ports(ObjectDatabase(storage), LocalOwners()))

    def __repr__(self) -> str:
        return "ObjectStorage()"


class ObjectDatabase:
    """`storage` is the object's `ctx.storage`. It stays empty until the first write."""

    def __init__(self, storage: Any, now: Callable[[], float] = time.time) -> None:
        self._storage = storage
        self._sql = ObjectSql(storage.sql, now)
        self._has_tables = False
        self._writes = Errands[Operation[Any]](self._commit)

    async def write(self, operation: Operation[T]) -> T:
        return await self._writes.run(operation)  # type: ignore[no-any-return]

    async def read(self, operation: Operation[T]) -> T:
        if self._has_tables:
            outcome = self._outcome_of(lambda: run_inline(operation(self._sql)))
        else:
            outcome = self._transact(operation, keep=False)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome  # type: ignore[no-any-return]

    async def wipe_if_unused(self) -> None:
        """Deleted rows stay in the file's free pages, and workerd has no `secure_delete`."""
        if not await self.read(lambda sql: sql.all(_ANYTHING)):
            # Nothing suspends until the tables are back, so no write is lost, and none misses them.
            wiping = self._storage.deleteAll()
            self._sql.create_tables()
            await settled(wiping)

    def _commit(self, operations: list[Operation[Any]], report: Report) -> None:
        """None is reported before workerd has flushed it, since a crash until then loses it."""
        outcomes = [self._transact(operation, keep=True) for operation in operations]

        def confirm(flush: asyncio.Future[Any]) -> None:
            failure = asyncio.CancelledError() if flush.cancelled() else flush.exception()
            report([_translated(failure)] * len(outcomes) if failure else outcomes)

        flush = self._outcome_of(self._storage.sync)
        if isinstance(flush, Exception):
            report([flush] * len(outcomes))
        else:
            asyncio.ensure_future(flush).add_done_callback(confirm)

    def _transact(self, operation: Operation[Any], *, keep: bool) -> Any:
        """The operation's value, or its error, in which case it has changed nothing."""
        outcomes: list[Any] = []

        def perform() -> Any:
            if not self._has_tables:
                self._has_tables = not self._sql.create_tables()
            return run_inline(operation(self._sql))

        def is_kept() -> bool:
            outcomes.append(self._outcome_of(perform))
            return keep and not isinstance(outcomes[0], Exception)

        failure = self._outcome_of(lambda: this_loop().pump.transact(self._storage, is_kept))
        return failure or outcomes[0]

    def _outcome_of(self, function: Callable[[], Any]) -> Any:
        if this_loop().is_dead:
            return StorageError("This incarnation of the object has ended.")
        try:
            return function()
        except ffi.JsException as error:
            return _translated(error)
        except Exception as error:
            return error


def _translated(error: BaseException) -> StorageError:
    return StorageError(f"Cannot use the object's storage: {printable(str(error))}")
