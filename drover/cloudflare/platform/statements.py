"""The shared SQL, within the limits of a Durable Object's SQLite and of JavaScript's numbers."""

import json
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

from drover.cloudflare.platform.interop import ffi
from drover.cloudflare.platform.loop import this_loop
from drover.storage.sql.database import Row, Sql
from drover.storage.sql.schema import tables
from drover_effect import FORMAT_VERSION, StorageError

_MOST_PARAMETERS = 100
_EXACT_INTEGERS = range(1 - 2**53, 2**53)
_LIST = re.compile(r"IN \(\?(, \?)+\)")

# A row holds 2 MB. A larger body goes into `pieces`, and its row gets a reference.
_PIECE_BYTES = 1024 * 1024
_REFERENCE = b"\xffdrover:pieces:"
_WITH_BODIES = ("entries", "payloads", "checkpoints", "states")
_IS_REFERRED_TO = " UNION ALL ".join(f"SELECT 1 FROM {t} WHERE body = ?1" for t in _WITH_BODIES)


def _schema() -> list[str]:
    shared = tables(key="INTEGER PRIMARY KEY AUTOINCREMENT", number="INTEGER", blob="BLOB")
    return [
        # A token is too long for a JavaScript number, so its column must keep the digits as text.
        *(statement.replace("token BIGINT", "token") for statement in shared),
        "CREATE TABLE pieces (whole BLOB, place INTEGER, body BLOB, PRIMARY KEY (whole, place))",
        *(
            f"""CREATE TRIGGER {table}_{change.split()[0].lower()} AFTER {change} ON {table}
            WHEN {condition} BEGIN DELETE FROM pieces WHERE whole = old.body; END"""
            for table in _WITH_BODIES
            for change, condition in (("DELETE", "1"), ("UPDATE OF body", "old.body != new.body"))
        ),
        f"CREATE TABLE drover_format AS SELECT {FORMAT_VERSION} AS version",
    ]


class ObjectSql(Sql):
    """An `Sql` that never suspends. `sql` is the object's `ctx.storage.sql`."""

    def __init__(self, sql: Any, now: Callable[[], float]) -> None:
        self._sql = sql
        self._now = now

    async def now(self) -> float:
        return self._now()

    async def all(self, statement: str, *parameters: object) -> Sequence[Row]:
        if len(parameters) > _MOST_PARAMETERS:
            statement, parameters = _with_list_as_one(statement, parameters)
        large: dict[bytes, bytes] = {}
        rows = self._run(statement, *(_by_reference(value, large) for value in parameters))
        for reference, body in large.items():
            self._store_pieces(reference, body)
        return [tuple(map(self._whole, row)) for row in rows]

    def create_tables(self) -> bool:
        """False if they are there already."""
        if self._run("SELECT 1 FROM sqlite_master WHERE name = 'drover_format'"):
            [(version,)] = self._run("SELECT version FROM drover_format")
            if version != FORMAT_VERSION:
                raise StorageError(
                    f"This object has format version {version}, and this drover reads "
                    f"{FORMAT_VERSION}. Nothing was changed. If it is newer, upgrade drover."
                )
            return False
        self._run(";".join(_schema()))
        return True

    def _run(self, statement: str, *parameters: object) -> list[list[Any]]:
        found = this_loop().pump.query(self._sql, statement, *map(_bound, parameters))
        if found is None:
            return []
        columns, *rows = found.to_py()
        return [list(map(_read, columns, row)) for row in rows]

    def _store_pieces(self, reference: bytes, body: bytes) -> None:
        if not self._run(_IS_REFERRED_TO, reference):  # The statement changed no row.
            return
        for place in range(0, len(body), _PIECE_BYTES):
            piece = body[place : place + _PIECE_BYTES]
            self._run("INSERT INTO pieces VALUES (?, ?, ?)", reference, place, piece)

    def _whole(self, value: Any) -> Any:
        if not (isinstance(value, bytes) and value.startswith(_REFERENCE)):
            return value
        pieces = self._run("SELECT body FROM pieces WHERE whole = ? ORDER BY place", value)
        return b"".join(piece for (piece,) in pieces)


def _by_reference(value: object, large: dict[bytes, bytes]) -> object:
    """A body that only looks like a reference is stored apart too, so that none is mistaken."""
    if isinstance(value, bytes) and (len(value) > _PIECE_BYTES or value.startswith(_REFERENCE)):
        large[reference := _REFERENCE + os.urandom(16)] = value
        return reference
    return value


def _with_list_as_one(
    statement: str, parameters: tuple[object, ...]
) -> tuple[str, tuple[object, ...]]:
    if not (found := _LIST.search(statement)):
        return statement, parameters
    before, after = statement[: found.start()], statement[found.end() :]
    start = before.count("?")
    end = start + found[0].count("?")
    return (
        f"{before}IN (SELECT value FROM json_each(?)){after}",
        (*parameters[:start], json.dumps(parameters[start:end]), *parameters[end:]),
    )


def _bound(value: object) -> object:
    match value:
        case None:
            return ffi.jsnull
        case int():  # SQLite turns digits back into a number where a column or a limit wants one.
            return int(value) if value in _EXACT_INTEGERS else str(value)
        case bytes():
            return ffi.to_js(value)
    return value


def _read(column: str, value: Any) -> Any:
    if value is ffi.jsnull:
        return None
    if isinstance(value, memoryview):
        return value.tobytes()
    return int(value) if column == "token" else value
