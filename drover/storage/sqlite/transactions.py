"""Running the shared SQL on a blocking `sqlite3` connection."""

import sqlite3
import time
from collections.abc import Sequence
from typing import Any

from drover.concurrency.inline import run_inline
from drover.storage.sql.database import Operation, Row, Sql
from drover_effect import DroverError


class Direct(Sql):
    """An `Sql` that never suspends."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    async def all(self, statement: str, *parameters: object) -> Sequence[Row]:
        return self._db.execute(statement, parameters).fetchall()

    async def now(self) -> float:
        return time.time()


def commit_together(db: sqlite3.Connection, operations: Sequence[Operation[Any]]) -> list[Any]:
    """Run all in one transaction, in order. Gives each one's value, or the error that it raised.

    A refusal comes before any change, and costs the others nothing. Anything else undoes the
    transaction, and each operation then gets one of its own. That spares each a savepoint.
    """
    sql, outcomes = Direct(db), list[Any]()
    db.execute("BEGIN IMMEDIATE")
    try:
        with db:
            for operation in operations:
                changes = db.total_changes
                try:
                    outcomes.append(run_inline(operation(sql)))
                except DroverError as refusal:
                    if db.total_changes != changes:
                        raise
                    outcomes.append(refusal)
    except Exception as error:
        if len(operations) == 1:
            return [error]
        if len(outcomes) == len(operations):  # The commit itself failed.
            raise
        return [_alone(db, operation) for operation in operations]
    return outcomes


def _alone(db: sqlite3.Connection, operation: Operation[Any]) -> Any:
    try:
        return commit_together(db, [operation])[0]
    except sqlite3.Error as error:
        return error
