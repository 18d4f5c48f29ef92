"""Group commit: all the writes that are waiting go in one transaction. Lives on the bridge."""

import asyncio
import uuid
from collections import deque
from collections.abc import Sequence
from typing import Any

import psycopg

from drover.storage.postgres.connections import Connections, Settings, is_passing
from drover.storage.postgres.link import Link
from drover.storage.postgres.receipts import Receipts, was_committed
from drover.storage.postgres.transaction import Spoiled, Transaction, ids_of
from drover.storage.sql.database import Operation
from drover_effect import StorageError

_IDS_PER_TRANSACTION = 200  # Each takes a place in the server's table of locks.
_IN_DOUBT = "The connection was lost during a commit, so that write may or may not be stored."

_Write = tuple[Operation[Any], asyncio.Future[Any]]


class Writer:
    def __init__(self, settings: Settings, connections: Connections) -> None:
        self._settings = settings
        self._connections = connections
        self._receipts = Receipts()
        self._waiting: deque[_Write] = deque()
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_serving = False

    def submit(self, operation: Operation[Any]) -> asyncio.Future[Any]:
        """Its result is the operation's value, or its error."""
        write = operation, asyncio.get_running_loop().create_future()
        if not ids_of(operation):  # It could touch what another in its group does.
            task = asyncio.create_task(self._settle([write]))
        else:
            self._waiting.append(write)
            if self._is_serving:
                return write[1]
            self._is_serving, task = True, asyncio.create_task(self._serve())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return write[1]

    async def _serve(self) -> None:
        try:
            while self._waiting:
                group, ids = list[_Write](), 0
                while self._waiting and ids < _IDS_PER_TRANSACTION:
                    group.append(self._waiting.popleft())
                    ids += len(ids_of(group[-1][0]))
                await self._settle(group)
        finally:
            self._is_serving = False

    async def _settle(self, group: list[_Write]) -> None:
        outcomes = await self._outcomes([operation for operation, _ in group])
        for (_, future), outcome in zip(group, outcomes, strict=True):
            future.set_result(outcome)

    async def _outcomes(self, operations: Sequence[Operation[Any]]) -> list[Any]:
        """If the fault may be that of one operation, each gets a transaction of its own."""
        commit = _Commit(self._settings, self._receipts, operations)
        failure: BaseException | None
        try:
            return await self._connections.use(commit.attempt)
        except psycopg.Error as error:
            failure = self._settings.address.failure(error, _IN_DOUBT if commit.in_doubt else "")
            is_shared = is_passing(error) or error.sqlstate in (None, "55P03")
        except Spoiled as spoiled:
            failure, is_shared = spoiled.__cause__, False
        except Exception as error:
            failure, is_shared = error, not isinstance(error, StorageError)
        if is_shared or commit.in_doubt or len(operations) == 1:
            return [failure] * len(operations)
        return [(await self._outcomes([operation]))[0] for operation in operations]


class _Commit:
    """However often it is attempted, it takes effect at most once."""

    def __init__(
        self, settings: Settings, receipts: Receipts, operations: Sequence[Operation[Any]]
    ) -> None:
        self._settings = settings
        self._receipts = receipts
        self._operations = operations
        self._outcomes: list[Any] = []
        self.in_doubt: uuid.UUID | None = None

    async def attempt(self, link: Link) -> list[Any]:
        begin = self._settings.begin(link)
        if not (self.in_doubt and await was_committed(link, begin, self.in_doubt)):
            self.in_doubt = None
            transaction = Transaction(link)
            self._outcomes = await transaction.run(begin, self._operations)
            await self._commit(transaction)
        if self.in_doubt:
            self._receipts.spend(self.in_doubt)
        return self._outcomes

    async def _commit(self, transaction: Transaction) -> None:
        last: list[str] = []
        if transaction.has_changes:
            self.in_doubt, last = self._receipts.issue(transaction.link)
        try:
            await transaction.commit(*last)
        except psycopg.Error as error:
            if not (is_passing(error) or transaction.link.connection.closed):  # A plain no.
                self.in_doubt = None
            raise
