"""The `StateStore` port, in SQL."""

from collections.abc import Sequence

from drover.storage.sql.database import Sql, rows_for
from drover.storage.sql.writes import Writes, insert_conversation
from drover_effect import StorageError, StoredState

SCHEMA_VERSION = 1

_READ = """SELECT s.schema_version, s.stamp, coalesce(s.version, 0),
        CASE WHEN s.stamp = ? THEN NULL ELSE s.body END, c.key, c.owner
    FROM deployment LEFT JOIN states s ON s.conversation_id = ?
    LEFT JOIN conversations c ON c.conversation_id = ?"""
_WRITE = """INSERT INTO states VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (conversation_id) DO UPDATE
    SET schema_version = excluded.schema_version, stamp = excluded.stamp,
        version = excluded.version, updated_at = excluded.updated_at, body = excluded.body"""


class SqlStates:
    def __init__(self, writes: Writes) -> None:
        self._writes = writes

    async def read(self, conversation_id: str, known: StoredState | None = None) -> StoredState:
        return await self._writes.database.read(
            lambda sql: _read(sql, conversation_id, known or StoredState())
        )

    async def swap(self, conversation_id: str, old: StoredState, new: StoredState) -> bool:
        async def swap(sql: Sql) -> bool:
            if await _read(sql, conversation_id, old) != old:
                return False
            if new.is_taken and not old.is_taken:
                await insert_conversation(sql, conversation_id, new.owner)
            row = (SCHEMA_VERSION, new.stamp, new.version, await sql.now(), new.body)
            await sql.all(_WRITE, conversation_id, *row)
            return True

        return await self._writes.write(swap, [conversation_id])

    async def stamps(self, conversation_ids: Sequence[str]) -> dict[str, str]:
        query = "SELECT conversation_id, stamp FROM states WHERE conversation_id IN"
        rows = await self._writes.database.read(lambda sql: rows_for(sql, query, conversation_ids))
        return {row[0]: row[1] for row in rows}


async def _read(sql: Sql, conversation_id: str, known: StoredState) -> StoredState:
    [(schema, stamp, version, body, key, owner)] = await sql.all(
        _READ, known.stamp or "", conversation_id, conversation_id
    )
    if schema not in (None, SCHEMA_VERSION):
        raise StorageError(
            f"The state of conversation {conversation_id!r} has schema version {schema}, and this "
            f"drover reads {SCHEMA_VERSION}. Nothing was changed. If it is newer, upgrade drover."
        )
    body = known.body if stamp == known.stamp else body
    body = body.encode() if isinstance(body, str) else body  # As a repair in SQL leaves it.
    return StoredState(stamp, version, body, key is not None, owner)
