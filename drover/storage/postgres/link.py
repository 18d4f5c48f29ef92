"""One connection, on which any number of statements travel in one message.

Nothing is left in the session, so a pooler may give each transaction another server connection.
"""

import asyncio
import contextlib
import functools
import hashlib
import os
import socket
import weakref
from collections.abc import Sequence

import psycopg
from psycopg.sql import Identifier

from drover.storage.sql.database import Row
from drover_effect import StorageError

CLOCK = "SELECT date_part('epoch', clock_timestamp())"

_connections: weakref.WeakSet[psycopg.AsyncConnection[Row]] = weakref.WeakSet()


class Link:
    """`patience` is the seconds after which a silent server counts as gone."""

    def __init__(
        self, connection: psycopg.AsyncConnection[Row], schema: str, patience: float | None
    ) -> None:
        self.schema = schema
        self.patience = patience
        self.connection = connection
        self._cursor = psycopg.AsyncClientCursor(connection)
        _connections.add(connection)

    @property
    def in_schema(self) -> str:
        """A query that holds for the transaction. Its list of columns may be continued."""
        path = f"{Identifier(self.schema).as_string()}, pg_temp"
        # Times come back as text, which a lower setting would round.
        return f"""SELECT set_config('search_path', '{path}', TRUE),
            set_config('extra_float_digits', '1', TRUE)"""

    def bind(self, statement: str, *parameters: object) -> str:
        """The statement with its parameters in it, as psycopg quotes them."""
        try:
            return self._cursor.mogrify(_with_percent_marks(statement), parameters)
        except (psycopg.DataError, UnicodeEncodeError):
            raise StorageError(
                "PostgreSQL cannot hold a name or an id with a NUL or half a surrogate pair in it."
            ) from None

    def lock_key(self, kind: str, name: str = "") -> int:
        """For an advisory lock. Those belong to the database, which other schemas may share."""
        text = f"drover\0{self.schema}\0{kind}\0{name}".encode(errors="surrogatepass")
        return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), signed=True)

    async def exchange(self, *statements: str) -> list[Sequence[Row]]:
        """One round trip. Gives the rows of each statement."""
        cursor, loop = self._cursor, asyncio.get_running_loop()
        watchdog = loop.call_later(self.patience, self._cut) if self.patience else None
        try:
            await cursor.execute(";\n".join(statements))
        finally:
            if watchdog:
                watchdog.cancel()
        return [
            await cursor.fetchall() if cursor.rownumber is not None else ()
            async for _ in cursor.results()
        ]

    def _cut(self) -> None:
        """Cancelling the query instead would wait for the same silent server."""
        with (
            contextlib.suppress(OSError, psycopg.Error),
            socket.socket(fileno=os.dup(self.connection.fileno())) as same,
        ):
            same.shutdown(socket.SHUT_RDWR)


@functools.lru_cache(maxsize=512)
def _with_percent_marks(statement: str) -> str:
    return statement.replace("%", "%%").replace("?", "%s")


def _disown() -> None:
    """A forked child must neither speak on its parent's connections nor keep them open."""
    with open(os.devnull) as nothing:
        for connection in _connections:
            with contextlib.suppress(OSError, psycopg.Error):
                os.dup2(nothing.fileno(), connection.fileno(), inheritable=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
