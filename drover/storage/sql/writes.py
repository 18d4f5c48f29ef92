"""The writes that the store and the ledger share: taking a claim, and appending under it."""

from collections.abc import Sequence
from typing import TypeVar

from drover.storage.sql import loads
from drover.storage.sql.actions import record_actions
from drover.storage.sql.database import Confined, Database, Operation, Sql
from drover.storage.sql.owners import Owners
from drover.storage.sql.snapshots import HAS_TURN, KEY_OF
from drover.storage.sql.watching import Watches
from drover_effect import (
    Batch,
    Claim,
    RunIdTakenError,
    Snapshot,
    StaleGenerationError,
    StorageError,
    Submission,
)

T = TypeVar("T")

UNEXPIRED = "(lease_until IS NULL OR lease_until > ?)"

_WITHOUT_PAUSE = "NULLIF(intent, 'pause')"
# No scheduler could carry a caller's run on.
_HANDED_BACK = "CASE WHEN attempts IS NULL THEN 'paused' ELSE ? END"
_INTENT_LEFT = {"queued": "intent", "paused": _WITHOUT_PAUSE}


class Writes:
    """One database, its owners, and whoever in this process watches one of its logs."""

    def __init__(self, database: Database, owners: Owners) -> None:
        self.database = database
        self.owners = owners
        self.watches = Watches(database)
        self.generation: int | None = None  # The one that a host joined in.

    async def write(self, operation: Operation[T], ids: Sequence[str] | None = None) -> T:
        """Run an operation that no token fences. With `ids`, it is `Confined` to them."""

        async def in_generation(sql: Sql) -> T:
            [(generation,)] = await sql.all("SELECT generation FROM deployment")
            if generation != self.generation:
                raise StaleGenerationError(
                    "The storage was restored from a backup after this host started, so it may "
                    "write no more. Restart it."
                )
            return await operation(sql)

        checked = operation if self.generation is None else in_generation
        return await self.database.write(checked if ids is None else Confined(checked, ids))

    async def commit(
        self, claim: Claim, batch: Batch, operation: Operation[None], *, is_held: bool = False
    ) -> None:
        """Run an operation that appends `batch`, under a claim that it takes unless `is_held`."""
        if is_held:
            await self.database.write(Confined(operation, [claim.conversation_id]))
        else:
            await self.write(operation, [claim.conversation_id, claim.run_id])
        if batch.status != "running":
            self.owners.drop(claim.token)
        self.watches.announce(claim.conversation_id, batch.entry.tail.position, batch.entry)


async def insert_conversation(sql: Sql, conversation_id: str, owner: str | None) -> None:
    await sql.all(
        """INSERT INTO conversations (conversation_id, epoch, position, digest, owner)
        VALUES (?, 0, 0, ?, ?) ON CONFLICT DO NOTHING""",
        *(conversation_id, b"", owner),
    )


async def insert_run(sql: Sql, submission: Submission, status: str) -> tuple[int, float]:
    """Gives its sequence and its time. One that is running from the start is its caller's."""
    now = await sql.now()
    [(sequence,)] = await sql.all(
        f"""INSERT INTO runs (run_id, conversation, agent_id, status, epoch, created_at, updated_at,
        parent_run_id, tenant, principal, attempts)
        VALUES (?, {KEY_OF}, ?, ?, 0, ?, ?, ?, ?, ?, ?) RETURNING sequence""",
        *(submission.run_id, submission.conversation_id, submission.agent_id, status, now, now),
        *(submission.parent_run_id, submission.tenant, submission.principal),
        None if status == "running" else 1,
    )
    return sequence, now


def taken(stored: Snapshot) -> RunIdTakenError:
    run = stored.run
    advice = "Resume it with resume_agent, or use" if run.status == "paused" else "Use"
    return RunIdTakenError(
        f"Run {run.run_id!r} is already stored, with status {run.status!r}. "
        f"{advice} another run_id."
    )


async def take_claim(sql: Sql, claim: Claim, *, by_scheduler: bool = False) -> None:
    """Open a new epoch. The caller has made sure that it is this run's turn."""
    now = await sql.now()
    await sql.all(
        """UPDATE conversations SET epoch = epoch + 1, token = ?, lease_until = ?
        WHERE conversation_id = ?""",
        *(claim.token, claim.lease and now + claim.lease, claim.conversation_id),
    )
    intent = "intent" if by_scheduler else _WITHOUT_PAUSE
    await sql.all(
        f"""UPDATE runs SET status = 'running', updated_at = ?, intent = {intent},
        (epoch, first_position) = (
            SELECT c.epoch, coalesce(runs.first_position, c.position + 1)
            FROM conversations c WHERE c.key = runs.conversation)
        WHERE run_id = ?""",
        *(now, claim.run_id),
    )


async def append(sql: Sql, claim: Claim, batch: Batch, now: float = 0) -> None:
    """Refused if the lease ran out before `now`. A claim that was just taken needs no time."""
    tail, goes_on = batch.entry.tail, batch.status == "running"
    moved = await sql.all(
        f"""UPDATE conversations SET position = ?, digest = ?, token = ?
        WHERE conversation_id = ? AND token = ? AND position = ? AND digest = ? AND {UNEXPIRED}
        RETURNING key""",
        *(tail.position, tail.digest, claim.token if goes_on else None),
        *(claim.conversation_id, claim.token, batch.after.position, batch.after.digest, now),
    )
    if not moved:
        await require_stored(sql, claim, batch)
        return
    [(key,)] = moved
    await sql.all(
        "INSERT INTO entries VALUES (?, ?, ?, ?)", key, tail.position, tail.digest, batch.entry.body
    )
    if batch.actions:
        await record_actions(sql, claim.run_id, batch.actions)
    if not goes_on:
        await set_status(sql, claim.run_id, claim.conversation_id, batch.status, tail.position)


async def set_status(
    sql: Sql, run_id: str, conversation_id: str, status: str, last_position: int | None
) -> None:
    """Of a run that no claim holds. If that settles it, the next may have the conversation."""
    now = await sql.now()
    [(is_scheduled, tenant, principal)] = await sql.all(
        f"""UPDATE runs SET status = {_HANDED_BACK if status == "queued" else "?"},
        last_position = ?, updated_at = ?, attempts = attempts * 0,
        intent = {_INTENT_LEFT.get(status, "NULL")} WHERE run_id = ?
        RETURNING attempts IS NOT NULL, tenant, principal""",
        *(status, last_position, now, run_id),
    )
    if status in ("queued", "paused"):
        return
    if is_scheduled:
        await loads.count_out(sql, loads.scopes(conversation_id, tenant, principal))
    await sql.all(
        f"""UPDATE runs SET status = 'queued', updated_at = ? WHERE sequence = (
            SELECT min(sequence) FROM runs WHERE conversation = {KEY_OF} AND status = 'waiting')
        AND NOT EXISTS (SELECT 1 FROM runs r WHERE r.conversation = {KEY_OF} AND {HAS_TURN})""",
        *(now, conversation_id, conversation_id),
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
