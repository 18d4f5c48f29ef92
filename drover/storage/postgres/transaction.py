"""Running many operations in one transaction, in step, so that they share its round trips.

Locks are always taken in one order, so drover's transactions never deadlock: the tables, the
whole schema (shared, unless the operation is not `Confined`), ids, conversations' rows, and then
`Sql.lock`.

The server logs a message that fails, values and all. So a wait that may time out belongs in the
first message, which has ids but nothing that was said.
"""

import time
import types
from collections.abc import Generator, Iterable, Sequence
from typing import Any

from drover.storage.postgres.link import CLOCK, Link
from drover.storage.postgres.origin import IS_ORIGINAL, is_a_copy
from drover.storage.sql.database import Confined, Operation, Row, Sql
from drover_effect import DroverError

# What the writes would take anyway. `VACUUM FULL`, `REINDEX` and the like make it wait.
_TABLES_LOCK = """LOCK conversations, runs, payloads, loads, entries, checkpoints, states, actions,
    receipts IN ROW EXCLUSIVE MODE"""
# It needs no limit, since the transaction that holds it has limits of its own.
_LATE_LOCK = """SELECT set_config('lock_timeout', '0', TRUE), pg_advisory_xact_lock({}),
    set_config('lock_timeout', usual, TRUE) FROM current_setting('lock_timeout') usual"""


class Spoiled(Exception):
    """An operation failed after it had changed something. The cause is its error."""


class Transaction:
    """`unsent` has the statements that wait for the next round trip."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self.unsent: list[str] = []
        self.has_changes = False
        self._locked: set[str] = set()
        self._clock_offset = 0.0

    async def run(self, begin: list[str], operations: Sequence[Operation[Any]]) -> list[Any]:
        """Gives each one's value, or its refusal. It is for the caller to `commit`."""
        *_, [(now, is_original)] = await self.link.exchange(
            *begin, _TABLES_LOCK, *self._locks_for(operations), f"{CLOCK}, {IS_ORIGINAL}"
        )
        # The rest is upkeep, which starts no run, and which a copy may need before it is sound.
        if not is_original and isinstance(operations[0], Confined):
            raise is_a_copy(self.link.schema)
        self._clock_offset = now - time.monotonic()
        steps = [_Step(self, operation) for operation in operations]
        try:
            for wave in _waves(steps):
                await self._run_in_step(wave)
        finally:
            for step in steps:
                step.coroutine.close()
        return [step.outcome for step in steps]

    async def commit(self, *last: str) -> None:
        await self.link.exchange(*self.unsent, *last, "COMMIT")

    def now(self) -> float:
        """The database's reading, plus the time since it arrived."""
        return time.monotonic() + self._clock_offset

    def lock(self, name: str) -> None:
        if name not in self._locked:
            self._locked.add(name)
            self.unsent.append(_LATE_LOCK.format(self.link.lock_key("lock", name)))

    def _locks_for(self, operations: Sequence[Operation[Any]]) -> list[str]:
        link, everything = self.link, self.link.lock_key("schema")
        if not all(isinstance(operation, Confined) for operation in operations):
            return [f"SELECT pg_advisory_xact_lock({everything})"]
        locks = [f"SELECT pg_advisory_xact_lock_shared({everything})"]
        if ids := list({id for operation in operations for id in ids_of(operation)}):
            # An id can be locked before it has a row. The row's lock is what a claimer skips.
            keys = sorted(link.lock_key("id", id) for id in ids)
            locks += [
                link.bind("SELECT pg_advisory_xact_lock(k) FROM unnest(?::bigint[]) k", keys),
                link.bind(
                    "SELECT 1 FROM conversations WHERE conversation_id = ANY(?) FOR UPDATE", ids
                ),
            ]
        return locks

    async def _run_in_step(self, steps: list["_Step"]) -> None:
        answers: list[Sequence[Row]] = []
        while steps := [step for step in steps if step.advance(answers)]:
            statements, self.unsent = self.unsent, []
            answers = await self.link.exchange(*statements)


class _Step(Sql):
    """One operation's view of the transaction. It is suspended while it waits for rows."""

    skip_locked = " FOR UPDATE OF r, c SKIP LOCKED"

    def __init__(self, transaction: Transaction, operation: Operation[Any]) -> None:
        self._transaction = transaction
        self._has_changes = False
        self._awaited: int | None = None
        self.ids = ids_of(operation)
        self.outcome: Any = None
        self.coroutine = operation(self)

    def advance(self, answers: list[Sequence[Row]]) -> bool:
        """Run it up to its next query. False once it has ended."""
        try:
            rows = None if self._awaited is None else answers[self._awaited]
            self._awaited = self.coroutine.send(rows)
        except StopIteration as stop:
            self.outcome = stop.value
        except Exception as error:
            if self._has_changes or not isinstance(error, DroverError):
                raise Spoiled from error
            self.outcome = error
        else:
            return True
        return False

    async def all(self, statement: str, *parameters: object) -> Sequence[Row]:
        transaction, is_query = self._transaction, statement.lstrip().startswith("SELECT")
        transaction.unsent.append(transaction.link.bind(statement, *parameters))
        # A change that gives no rows is not waited for. If it fails, so does the transaction.
        gives_rows = is_query or "RETURNING" in statement
        rows = await _answer_to(len(transaction.unsent) - 1) if gives_rows else ()
        if not is_query and (rows or not gives_rows):
            self._has_changes = transaction.has_changes = True
        return rows

    async def now(self) -> float:
        return self._transaction.now()

    async def lock(self, name: str) -> None:
        self._transaction.lock(name)


def ids_of(operation: Operation[Any]) -> Sequence[str]:
    return operation.ids if isinstance(operation, Confined) else ()


@types.coroutine
def _answer_to(place: int) -> Generator[int, Sequence[Row], Sequence[Row]]:
    return (yield place)


def _waves(steps: list[_Step]) -> Iterable[list[_Step]]:
    """Groups that share no id. Those that do share one keep their order."""
    waves: dict[int, list[_Step]] = {}
    free_from: dict[str, int] = {}
    for step in steps:
        wave = max((free_from.get(id, 0) for id in step.ids), default=0)
        waves.setdefault(wave, []).append(step)
        free_from |= dict.fromkeys(step.ids, wave + 1)
    return waves.values()
