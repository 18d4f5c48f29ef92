"""The writes that the store and the ledger share: taking a claim, and appending under it."""

from typing import TypeVar

from drover.storage.sql.database import Database, Operation, Sql
from drover.storage.sql.owners import Owners
from drover.storage.sql.snapshots import KEY_OF
from drover.storage.sql.watching import Watches
from drover_effect import Batch, Claim, StorageError

T = TypeVar("T")


class Writes:
    """One database, its owners, and whoever in this process watches one of its logs."""

    def __init__(self, database: Database, owners: Owners) -> None:
        self.database = database
        self.owners = owners
        self.watches = Watches(database)

    async def commit(self, claim: Claim, batch: Batch, operation: Operation[None]) -> None:
        """Run an operation that appends `batch`."""
        await self.database.write(operation)
        if batch.status != "running":
            self.owners.drop(claim.token)
        self.watches.announce(claim.conversation_id, batch.entry.tail.position)

    async def is_live(self, sql: Sql, claim: Claim) -> bool:
        """False once released or past its lease. A later claim is fenced by the write itself."""
        if not self.owners.is_held(claim.token):
            return False
        statement = "SELECT 1 FROM conversations WHERE conversation_id = ? AND lease_until > ?"
        return not claim.lease or bool(
            await sql.all(statement, claim.conversation_id, await sql.now())
        )


async def take_claim(sql: Sql, claim: Claim) -> None:
    """Open a new epoch. The caller has made sure that it is this run's turn."""
    now = await sql.now()
    [(epoch, position)] = await sql.all(
        """UPDATE conversations SET epoch = epoch + 1, token = ?, lease_until = ?
        WHERE conversation_id = ? RETURNING epoch, position""",
        *(claim.token, claim.lease and now + claim.lease, claim.conversation_id),
    )
    await sql.all(
        """UPDATE runs SET status = 'running', epoch = ?, updated_at = ?,
        intent = NULLIF(intent, 'pause'), first_position = coalesce(first_position, ?)
        WHERE run_id = ?""",
        *(epoch, now, position + 1, claim.run_id),
    )


async def append(sql: Sql, claim: Claim, batch: Batch) -> None:
    tail, goes_on = batch.entry.tail, batch.status == "running"
    moved = await sql.all(
        """UPDATE conversations SET position = ?, digest = ?, token = ?
        WHERE conversation_id = ? AND token = ? AND position = ? AND digest = ? RETURNING key""",
        *(tail.position, tail.digest, claim.token if goes_on else None),
        *(claim.conversation_id, claim.token, batch.after.position, batch.after.digest),
    )
    if not moved:
        await require_stored(sql, claim, batch)
        return
    [(key,)] = moved
    await sql.all(
        "INSERT INTO entries VALUES (?, ?, ?, ?)", key, tail.position, tail.digest, batch.entry.body
    )
    if not goes_on:
        await sql.all(
            "UPDATE runs SET status = ?, last_position = ?, updated_at = ?, "
            "intent = CASE WHEN ? THEN NULLIF(intent, 'pause') END WHERE run_id = ?",
            *(batch.status, tail.position, await sql.now(), batch.status == "paused", claim.run_id),
        )
        if batch.status != "paused":
            await ready_next(sql, claim.conversation_id)


async def ready_next(sql: Sql, conversation_id: str) -> None:
    """Hand the conversation to the run that has waited longest."""
    await sql.all(
        f"""UPDATE runs SET status = 'queued' WHERE sequence = (
            SELECT min(sequence) FROM runs WHERE conversation = {KEY_OF} AND status = 'waiting')""",
        conversation_id,
    )


async def require_stored(sql: Sql, claim: Claim, batch: Batch) -> None:
    """Refuse a batch that cannot be appended, unless it is a repeat."""
    tail = batch.entry.tail
    if not await sql.all(
        f"SELECT 1 FROM entries WHERE conversation = {KEY_OF} AND position = ? AND digest = ?",
        *(claim.conversation_id, tail.position, tail.digest),
    ):
        raise StorageError(
            f"This attempt no longer holds run {claim.run_id!r}, or its log has moved on. "
            "Another may have taken it over; read the run to see where it stands."
        )
