"""The `ConversationStore` port, in SQL."""

from collections.abc import Sequence

import anyio

from drover.storage.sql.database import Row, Sql
from drover.storage.sql.snapshots import HAS_TURN, KEY_OF, Snapshots
from drover.storage.sql.writes import Writes, append, require_stored, set_status
from drover_effect import Batch, Claim, ConversationBusyError, Entry, Snapshot, Tail


class SqlStore:
    def __init__(self, writes: Writes) -> None:
        self._writes = writes
        self._database = writes.database

    async def append(self, claim: Claim, batch: Batch) -> None:
        async def fenced(sql: Sql) -> None:
            if self._writes.owners.is_held(claim.token):
                await append(sql, claim, batch, await sql.now())
            else:
                await require_stored(sql, claim, batch)

        await self._writes.commit(claim, batch, fenced, is_held=True)

    async def read(self, conversation_id: str, after: int, limit: int) -> list[Entry]:
        return await self._entries(
            f"""SELECT position, digest, body FROM entries
            WHERE conversation = {KEY_OF} AND position > ? ORDER BY position LIMIT ?""",
            *(conversation_id, after, limit),
        )

    async def observe(
        self, conversation_id: str, after: int, limit: int, timeout: float
    ) -> list[Entry]:
        watches = self._writes.watches
        with watches.watching(conversation_id, after) as watch:
            if entries := await self.read(conversation_id, after, limit):
                return entries
            with anyio.move_on_after(timeout):
                await watches.until_grown(watch)
        if watch.entry:
            return [watch.entry]
        return await self.read(conversation_id, after, limit) if watch.has_grown else []

    async def tail(self, conversation_id: str) -> Tail | None:
        rows = await self._rows(
            "SELECT position, digest FROM conversations WHERE conversation_id = ?", conversation_id
        )
        return Tail(*rows[0]) if rows else None

    async def export(self, conversation_id: str) -> list[Entry]:
        return await self.read(conversation_id, 0, 1 << 62)

    async def save_checkpoint(self, conversation_id: str, checkpoint: Entry) -> None:
        await self._writes.write(
            lambda sql: sql.all(
                """INSERT INTO checkpoints SELECT key, ?, ?, ? FROM conversations
                WHERE conversation_id = ? ON CONFLICT (conversation) DO UPDATE
                SET position = excluded.position, digest = excluded.digest, body = excluded.body""",
                *(checkpoint.tail.position, checkpoint.tail.digest, checkpoint.body),
                conversation_id,
            ),
            [conversation_id],
        )

    async def checkpoint(self, conversation_id: str) -> Entry | None:
        found = await self._entries(
            f"""SELECT position, digest, checkpoints.body FROM checkpoints
            JOIN entries USING (conversation, position, digest) WHERE conversation = {KEY_OF}""",
            conversation_id,
        )
        return found[0] if found else None

    async def delete(self, conversation_id: str, even_if_paused: bool = False) -> bool:
        return await self._writes.write(
            lambda sql: self._delete(sql, conversation_id, even_if_paused)
        )

    async def expire(self, before: float) -> int:
        statement = f"""SELECT key, conversation_id, NOT EXISTS (
                SELECT 1 FROM runs r
                WHERE r.conversation = c.key AND (r.updated_at >= ? OR {HAS_TURN})
            ) AND NOT EXISTS (
                SELECT 1 FROM states s
                WHERE s.conversation_id = c.conversation_id AND s.updated_at >= ?
            ) FROM conversations c WHERE key > ? AND owner IS NOT NULL ORDER BY key LIMIT 100"""

        async def expire_one(sql: Sql, conversation_id: str) -> bool:
            try:  # A subagent may have been left paused, or still hold a lease.
                return await self._delete(sql, conversation_id, even_if_paused=True)
            except ConversationBusyError:
                return False

        async def expire_page(sql: Sql) -> tuple[Sequence[Row], int]:
            page = await sql.all(statement, before, before, last)
            return page, sum([await expire_one(sql, id) for _, id, due in page if due])

        last = deleted = 0
        while True:  # A page at a time, so that runs can write in between.
            page, some = await self._writes.write(expire_page)
            if not page:
                return deleted
            last, deleted = page[-1][0], deleted + some

    async def _delete(self, sql: Sql, conversation_id: str, even_if_paused: bool) -> bool:
        runs = Snapshots(sql, self._writes.owners)
        family = await _with_subagents(sql, conversation_id)
        for member in family:
            holders = await runs.scan(["queued", "running"], member, None, 1)
            if not (holders or even_if_paused):
                holders = await runs.scan(["paused"], member, None, 1)
            for holder in holders:
                raise held_by(holder)
        if (paused := await runs.unsettled_in(conversation_id)) and paused.is_scheduled:
            await set_status(sql, paused.run.run_id, conversation_id, "cancelled", None)
        erased = [await _erase(sql, member) for member in family]
        return erased[0]

    async def _rows(self, statement: str, *parameters: object) -> Sequence[Row]:
        return await self._database.read(lambda sql: sql.all(statement, *parameters))

    async def _entries(self, statement: str, *parameters: object) -> list[Entry]:
        rows = await self._rows(statement, *parameters)
        return [Entry(Tail(position, digest), body) for position, digest, body in rows]


async def _with_subagents(sql: Sql, conversation_id: str) -> list[str]:
    """This conversation first, and then those of its subagents at any depth."""
    statement = f"""SELECT c.conversation_id FROM runs parent
        JOIN runs child ON child.parent_run_id = parent.run_id
        JOIN conversations c ON c.key = child.conversation WHERE parent.conversation = {KEY_OF}"""
    family = [conversation_id]
    for member in family:  # It grows as it is walked.
        family += [below for (below,) in await sql.all(statement, member)]
    return family


async def _erase(sql: Sql, conversation_id: str) -> bool:
    its_runs = f"SELECT sequence FROM runs WHERE conversation = {KEY_OF}"
    for table in ("payloads", "actions"):
        await sql.all(f"DELETE FROM {table} WHERE run IN ({its_runs})", conversation_id)
    for table in ("entries", "checkpoints", "runs"):
        await sql.all(f"DELETE FROM {table} WHERE conversation = {KEY_OF}", conversation_id)
    statement = "DELETE FROM {} WHERE conversation_id = ? RETURNING 1"
    gone = [
        await sql.all(statement.format(t), conversation_id) for t in ("states", "conversations")
    ]
    return any(gone)


def held_by(holder: Snapshot) -> ConversationBusyError:
    run = holder.run
    advice = "Resume or cancel it" if run.status == "paused" else "Wait for it, or cancel it,"
    return ConversationBusyError(
        f"Conversation {run.conversation_id!r} is held by run {run.run_id!r}, which is "
        f"{run.status}. {advice} first."
    )
