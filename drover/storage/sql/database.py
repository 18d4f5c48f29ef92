"""What the shared SQL needs from a driver."""

from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Protocol, TypeVar

T = TypeVar("T")

Row = Sequence[Any]


class Sql(Protocol):
    """A connection. Statements mark parameters with `?`, and are valid in SQLite and PostgreSQL."""

    async def all(self, statement: str, *parameters: object) -> Sequence[Row]: ...

    async def now(self) -> float:
        """The database's clock, in seconds since the epoch."""


Operation = Callable[[Sql], Coroutine[Any, Any, T]]
"""It awaits nothing but its `Sql`, so a blocking driver can run it with no event loop."""


class Database(Protocol):
    async def write(self, operation: Operation[T]) -> T:
        """Run `operation` atomically and as if alone, and return once that is on disk.

        It may be run more than once, though only once with effect.
        """

    async def read(self, operation: Operation[T]) -> T:
        """Run `operation`. Each statement sees all that was written before it."""
