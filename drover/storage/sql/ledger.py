"""The `SubmissionLedger` port, in SQL."""

import contextlib
import functools
from collections.abc import Iterator, Sequence

from drover.storage.sql.actions import read_actions, record_actions
from drover.storage.sql.database import Confined, Sql
from drover.storage.sql.deployment import SqlDeployment
from drover.storage.sql.queue import SqlQueue
from drover.storage.sql.snapshots import AT_TOP, Snapshots
from drover.storage.sql.store import held_by
from drover.storage.sql.writes import (
    UNEXPIRED,
    Writes,
    append,
    insert_conversation,
    insert_run,
    set_status,
    take_claim,
    taken,
)
from drover_effect import (
    Action,
    Batch,
    Claim,
    ConversationBusyError,
    Intent,
    ResumeError,
    RunStatus,
    Snapshot,
    StoredAction,
    Submission,
    Tail,
    not_paused,
)

_FRESH = 0.9  # With this much of its length left, a lease is not extended.
_CLAIMS_PER_RENEWAL = 48  # Two parameters each, of the 100 that a Durable Object allows.


class SqlLedger(SqlQueue, SqlDeployment):
    def __init__(self, writes: Writes) -> None:
        self._writes = writes
        self._database = writes.database
        self._owners = writes.owners

    async def start(self, submission: Submission, claim: Claim, batch: Batch) -> None:
        async def start(sql: Sql) -> None:
            runs, conversation_id = Snapshots(sql, self._owners), submission.conversation_id
            if stored := await runs.of_run(submission.run_id):
                raise taken(stored)
            if holder := await runs.unsettled_in(conversation_id):
                raise held_by(holder)
            if await _tail(sql, conversation_id) != batch.after:
                raise ConversationBusyError(
                    f"Another run used conversation {conversation_id!r} just now. Try again."
                )
            await insert_conversation(sql, conversation_id, submission.principal)
            await insert_run(sql, submission, "running")
            await take_claim(sql, claim)
            await append(sql, claim, batch)

        with self._holding(claim.token):
            await self._writes.commit(claim, batch, start)

    async def claim(self, claim: Claim, batch: Batch) -> None:
        async def take(sql: Sql) -> None:
            stored = await Snapshots(sql, self._owners).of_run(claim.run_id)
            if stored is None or stored.run.status != "paused":
                raise not_paused(claim.run_id, stored.run.status if stored else "deleted")
            if await _tail(sql, stored.run.conversation_id) != batch.after:
                raise ResumeError(
                    f"Run {claim.run_id!r} was resumed or decided on by someone else just now."
                )
            await take_claim(sql, claim)
            await append(sql, claim, batch)

        with self._holding(claim.token):
            await self._writes.commit(claim, batch, take)

    async def renew(self, claims: Sequence[Claim]) -> list[Claim]:
        by_lease: dict[float | None, list[Claim]] = {}
        for claim in claims:
            if self._owners.is_held(claim.token):
                by_lease.setdefault(claim.lease, []).append(claim)
        kept = set[Claim]()
        for alike in by_lease.values():
            for start in range(0, len(alike), _CLAIMS_PER_RENEWAL):
                kept |= await self._keep(alike[start : start + _CLAIMS_PER_RENEWAL])
        return [claim for claim in claims if claim not in kept]

    async def _keep(self, claims: Sequence[Claim]) -> set[Claim]:
        """Heartbeats come far more often than leases need, so most of them only read."""
        fresh = await self._database.read(functools.partial(_fresh, claims))
        if fresh == set(claims):
            return fresh
        ids = [claim.conversation_id for claim in claims]
        return await self._database.write(Confined(functools.partial(_renew, claims), ids))

    async def release(self, claim: Claim) -> None:
        async def expire(sql: Sql) -> None:
            await sql.all(
                "UPDATE conversations SET lease_until = 0 WHERE conversation_id = ? AND token = ?",
                *(claim.conversation_id, claim.token),
            )

        # Where others can see that a token was dropped, that is enough, on a full disk too.
        self._owners.drop(claim.token)
        if claim.lease or self._owners.is_held(claim.token):
            await self._database.write(Confined(expire, [claim.conversation_id]))

    async def request(self, run_id: str, intent: Intent, by: str | None = None) -> None:
        async def request(sql: Sql) -> None:
            stored = await Snapshots(sql, self._owners).of_run(run_id)
            if not (stored and seen and stored.sequence == seen.sequence):
                return
            status = stored.run.status
            if intent == "abort" and status == "queued" and not stored.first_position:
                await _cancel_unstarted(sql, stored)
            elif status in ("running", "queued") or (intent == "abort" and status == "paused"):
                await sql.all(
                    "UPDATE runs SET intent = coalesce(NULLIF(intent, 'pause'), ?) "
                    "WHERE run_id = ?",
                    *(intent, run_id),
                )
            else:
                return
            if stored.intent not in (intent, "abort"):
                await record_actions(sql, run_id, [Action(intent, by)])

        seen = await self.snapshot(run_id)
        await self._writes.write(request, [seen.run.conversation_id if seen else run_id])

    async def intents(self) -> dict[str, Intent]:
        statement = (
            f"SELECT run_id, intent FROM runs r WHERE {AT_TOP} AND status = 'running' "
            "AND intent IS NOT NULL"
        )
        rows = await self._database.read(lambda sql: sql.all(statement))
        return {row[0]: row[1] for row in rows}

    async def snapshot(self, run_id: str) -> Snapshot | None:
        return await self._database.read(lambda sql: Snapshots(sql, self._owners).of_run(run_id))

    async def scan(
        self,
        statuses: Sequence[RunStatus] | None,
        *,
        conversation_id: str | None = None,
        tenant: str | None = None,
        principal: str | None = None,
        agent_id: str | None = None,
        before: int | None = None,
        limit: int,
    ) -> list[Snapshot]:
        columns = {"tenant": tenant, "principal": principal, "agent_id": agent_id}
        return await self._database.read(
            lambda sql: Snapshots(sql, self._owners).scan(
                statuses, conversation_id, before, limit, **columns
            )
        )

    async def actions(
        self, run_id: str | None, tenant: str | None, before: int | None, limit: int
    ) -> list[StoredAction]:
        return await self._database.read(
            lambda sql: read_actions(sql, run_id, tenant, before, limit)
        )

    @contextlib.contextmanager
    def _holding(self, token: int) -> Iterator[None]:
        self._owners.hold(token)
        try:
            yield
        except BaseException:
            self._owners.drop(token)
            raise


async def _cancel_unstarted(sql: Sql, stored: Snapshot) -> None:
    run = stored.run
    if stored.epoch:  # Its claim has lapsed, and must not come back.
        await sql.all(
            "UPDATE conversations SET token = NULL WHERE conversation_id = ?", run.conversation_id
        )
    await set_status(sql, run.run_id, run.conversation_id, "cancelled", None)


async def _tail(sql: Sql, conversation_id: str) -> Tail:
    statement = "SELECT position, digest FROM conversations WHERE conversation_id = ?"
    rows = await sql.all(statement, conversation_id)
    return Tail(*rows[0]) if rows else Tail()


async def _fresh(claims: Sequence[Claim], sql: Sql) -> set[Claim]:
    rows, values = _rows_of(claims)
    found = await sql.all(f"SELECT token, lease_until FROM conversations WHERE {rows}", *values)
    now, ends = await sql.now(), {token: until or 0 for token, until in found}
    return {c for c in claims if c.lease and ends.get(c.token, 0) > now + _FRESH * c.lease}


async def _renew(claims: Sequence[Claim], sql: Sql) -> set[Claim]:
    """All have the same lease. Gives those that still held."""
    now, lease, (rows, values) = await sql.now(), claims[0].lease, _rows_of(claims)
    renewed = await sql.all(
        f"UPDATE conversations SET lease_until = ? WHERE {UNEXPIRED} AND {rows} RETURNING token",
        *(lease and now + lease, now, *values),
    )
    tokens = {token for (token,) in renewed}
    return {claim for claim in claims if claim.token in tokens}


def _rows_of(claims: Sequence[Claim]) -> tuple[str, list[object]]:
    """A condition for the conversations that these hold, and its parameters."""
    marks = ", ".join("?" * len(claims))
    values = [*(claim.conversation_id for claim in claims), *(claim.token for claim in claims)]
    return f"conversation_id IN ({marks}) AND token IN ({marks})", values
