"""The `SubmissionLedger` port, in SQL."""

import contextlib
from collections.abc import Iterator, Sequence

from drover.storage.sql.database import Sql
from drover.storage.sql.snapshots import AT_TOP, KEY_OF, Snapshots
from drover.storage.sql.store import held_by
from drover.storage.sql.writes import Writes, append, ready_next, take_claim
from drover_effect import (
    Batch,
    Claim,
    ConfigError,
    ConversationBusyError,
    Intent,
    ResumeError,
    RunStatus,
    Snapshot,
    Submission,
    Tail,
    new_token,
    not_paused,
)


class SqlLedger:
    def __init__(self, writes: Writes) -> None:
        self._writes = writes
        self._database = writes.database
        self._owners = writes.owners

    async def admit(self, submission: Submission) -> Snapshot:
        async def admit(sql: Sql) -> Snapshot:
            runs = Snapshots(sql, self._owners)
            if (stored := await runs.of_run(submission.run_id)) is None:
                behind = await runs.unsettled_in(submission.conversation_id)
                await _insert(sql, submission, "waiting" if behind else "queued")
                stored = await runs.of_run(submission.run_id)
            assert stored
            run = stored.run
            if submission != Submission(
                run.run_id, run.conversation_id, run.agent_id, stored.payload
            ):
                raise _taken(stored)
            return stored

        if submission.payload is None:
            raise ConfigError("A submission for a scheduler needs a payload.")
        return await self._database.write(admit)

    async def claim_next(self, lease: float | None = None) -> Claim | None:
        async def claim_next(sql: Sql) -> Claim | None:
            runs = Snapshots(sql, self._owners)
            ready = await runs.where(
                f"{AT_TOP} AND r.status = 'queued' ORDER BY r.sequence LIMIT 1"
            )
            claimed = await runs.where(
                f"{AT_TOP} AND r.status = 'running' AND r.payload IS NOT NULL"
            )
            ready += [lapsed for lapsed in claimed if lapsed.run.status == "queued"]
            if not ready:
                return None
            run = min(ready, key=lambda snapshot: snapshot.sequence).run
            claim = Claim(run.run_id, run.conversation_id, lease, token)
            await take_claim(sql, claim)
            return claim

        token = new_token()
        with self._holding(token):
            claim = await self._database.write(claim_next)
        if claim is None:
            self._owners.drop(token)
        return claim

    async def start(self, submission: Submission, claim: Claim, batch: Batch) -> None:
        async def start(sql: Sql) -> None:
            runs, conversation_id = Snapshots(sql, self._owners), submission.conversation_id
            if stored := await runs.of_run(submission.run_id):
                raise _taken(stored)
            if holder := await runs.unsettled_in(conversation_id):
                raise held_by(holder)
            if await _tail(sql, conversation_id) != batch.after:
                raise ConversationBusyError(
                    f"Another run used conversation {conversation_id!r} just now. Try again."
                )
            await _insert(sql, submission, "running")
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
        async def extend(sql: Sql, claim: Claim) -> bool:
            until = claim.lease and await sql.now() + claim.lease
            return await self._writes.is_live(sql, claim) and await _set_lease(sql, claim, until)

        async def renew(sql: Sql) -> list[Claim]:
            return [claim for claim in claims if not await extend(sql, claim)]

        return await self._database.write(renew)

    async def release(self, claim: Claim) -> None:
        # Dropping the token is enough, and works on a full disk too.
        self._owners.drop(claim.token)
        if claim.lease:
            await self._database.write(lambda sql: _set_lease(sql, claim, 0))

    async def request(self, run_id: str, intent: Intent) -> None:
        async def request(sql: Sql) -> None:
            stored = await Snapshots(sql, self._owners).of_run(run_id)
            status = stored and stored.run.status
            if stored and intent == "abort" and status == "queued" and not stored.first_position:
                await self._cancel_unstarted(sql, stored)
            elif status == "running" or (intent == "abort" and status in ("queued", "paused")):
                await sql.all(
                    "UPDATE runs SET intent = coalesce(NULLIF(intent, 'pause'), ?) "
                    "WHERE run_id = ?",
                    *(intent, run_id),
                )

        await self._database.write(request)

    async def _cancel_unstarted(self, sql: Sql, stored: Snapshot) -> None:
        conversation_id = stored.run.conversation_id
        holder = await Snapshots(sql, self._owners).unsettled_in(conversation_id)
        await sql.all(
            "UPDATE runs SET status = 'cancelled', intent = NULL, updated_at = ? WHERE run_id = ?",
            *(await sql.now(), stored.run.run_id),
        )
        if holder and holder.sequence == stored.sequence:
            await sql.all(
                f"UPDATE conversations SET token = NULL WHERE key = {KEY_OF}", conversation_id
            )
            await ready_next(sql, conversation_id)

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
        before: int | None = None,
        limit: int,
    ) -> list[Snapshot]:
        return await self._database.read(
            lambda sql: Snapshots(sql, self._owners).scan(statuses, conversation_id, before, limit)
        )

    @contextlib.contextmanager
    def _holding(self, token: int) -> Iterator[None]:
        self._owners.hold(token)
        try:
            yield
        except BaseException:
            self._owners.drop(token)
            raise


async def _insert(sql: Sql, submission: Submission, status: str) -> None:
    conversation_id, now = submission.conversation_id, await sql.now()
    await sql.all(
        """INSERT INTO conversations (conversation_id, epoch, position, digest)
        VALUES (?, 0, 0, ?) ON CONFLICT DO NOTHING""",
        *(conversation_id, b""),
    )
    await sql.all(
        f"""INSERT INTO runs (run_id, conversation, agent_id, status, payload, epoch,
        created_at, updated_at, parent_run_id) VALUES (?, {KEY_OF}, ?, ?, ?, 0, ?, ?, ?)""",
        *(submission.run_id, conversation_id, submission.agent_id, status, submission.payload),
        *(now, now, submission.parent_run_id),
    )


async def _tail(sql: Sql, conversation_id: str) -> Tail:
    statement = "SELECT position, digest FROM conversations WHERE conversation_id = ?"
    rows = await sql.all(statement, conversation_id)
    return Tail(*rows[0]) if rows else Tail()


async def _set_lease(sql: Sql, claim: Claim, until: float | None) -> bool:
    statement = """UPDATE conversations SET lease_until = ?
        WHERE conversation_id = ? AND token = ? RETURNING key"""
    return bool(await sql.all(statement, until, claim.conversation_id, claim.token))


def _taken(stored: Snapshot) -> ConfigError:
    run = stored.run
    advice = "Resume it with resume_agent, or use" if run.status == "paused" else "Use"
    return ConfigError(
        f"Run {run.run_id!r} is already stored, with status {run.status!r}. "
        f"{advice} another run_id."
    )
