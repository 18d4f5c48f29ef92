"""What the shared SQL needs from a driver."""

from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

T = TypeVar("T")

Row = Sequence[Any]

_MOST_PARAMETERS = 100  # All that a Durable Object allows.


class Sql(Protocol):
    """A connection. Statements mark parameters with `?`, and are valid in SQLite and PostgreSQL.

    The defaults are right for a database that has one writer at a time.
    """

    skip_locked: str = ""
    """Ends a query of `runs r` and `conversations c`: lock its rows, and leave out any in use."""

    async def lock(self, name: str) -> None:
        """Keep other transactions that ask for `name` waiting until this one has ended."""
        return

    async def all(self, statement: str, *parameters: object) -> Sequence[Row]: ...

    async def now(self) -> float:
        """The database's clock, in seconds since the epoch."""


async def rows_for(sql: Sql, query: str, ids: Sequence[str]) -> list[Row]:
    """The rows of a query that ends in `IN`, for any number of ids."""
    rows: list[Row] = []
    for start in range(0, len(ids), _MOST_PARAMETERS):
        some = ids[start : start + _MOST_PARAMETERS]
        rows += await sql.all(f"{query} ({', '.join('?' * len(some))})", *some)
    return rows


Operation = Callable[[Sql], Coroutine[Any, Any, T]]
"""It awaits nothing but its `Sql`, so a blocking driver can run it with no event loop."""


@dataclass(frozen=True, slots=True)
class Confined(Generic[T]):
    """An operation that may run beside those with other `ids`. Any other kind runs alone.

    It changes only the conversations and runs with these ids. With none, it changes only those
    that it has found with `skip_locked`.
    """

    operation: Operation[T]
    ids: Sequence[str]

    def __call__(self, sql: Sql) -> Coroutine[Any, Any, T]:
        return self.operation(sql)


class Database(Protocol):
    async def write(self, operation: Operation[T]) -> T:
        """Run `operation` atomically and as if alone, and return once that is on disk.

        It may be run more than once, though only once with effect.
        """

    async def read(self, operation: Operation[T]) -> T:
        """Run `operation`. Each statement sees all that was written before it."""
