"""The part of the `SubmissionLedger` that a scheduler's work goes through."""

from collections.abc import Sequence

from drover.storage.sql import loads
from drover.storage.sql.database import Sql
from drover.storage.sql.snapshots import AT_TOP, Snapshots
from drover.storage.sql.writes import Writes, insert_run, take_claim, taken
from drover_effect import (
    AdmissionQuotas,
    Assignment,
    Backlog,
    Claim,
    ConfigError,
    ForeignConversationError,
    Snapshot,
    Submission,
    Tail,
)

_PAYLOAD = "SELECT body FROM payloads WHERE run = ?"
_SCHEDULED = f"{AT_TOP} AND r.attempts IS NOT NULL"


class SqlQueue:
    _writes: Writes

    async def admit(
        self,
        submission: Submission,
        quotas: AdmissionQuotas | None = None,
        *,
        owner_only: bool = False,
    ) -> Snapshot:
        conversation_id, principal = submission.conversation_id, submission.principal
        counted = loads.scopes(conversation_id, submission.tenant, principal)

        async def admit(sql: Sql) -> Snapshot:
            runs = Snapshots(sql, self._writes.owners)
            if stored := await runs.of_run(submission.run_id):
                return await _require_same(sql, stored, submission)
            if owner_only:
                await _require_owner(sql, conversation_id, principal)
            if quotas:
                await loads.require_room(sql, counted, quotas)
            behind = await runs.unsettled_in(conversation_id)
            await insert_run(sql, submission, "waiting" if behind else "queued")
            await loads.count_in(sql, counted)
            stored = await runs.of_run(submission.run_id)
            assert stored
            await sql.all("INSERT INTO payloads VALUES (?, ?)", stored.sequence, submission.payload)
            return stored

        if submission.payload is None:
            raise ConfigError("A submission for a scheduler needs a payload.")
        return await self._writes.write(admit)

    async def claim_next(self, limit: int, lease: float | None = None) -> list[Assignment]:
        owners, held = self._writes.owners, set[int]()

        async def assign(sql: Sql, snapshot: Snapshot) -> Assignment:
            claim = Claim(snapshot.run.run_id, snapshot.run.conversation_id, lease)
            owners.hold(claim.token)
            held.add(claim.token)
            [(payload, attempts, progress, position, digest)] = await sql.all(
                f"""SELECT ({_PAYLOAD}), r.attempts, r.progress, c.position, c.digest
                FROM runs r JOIN conversations c ON c.key = r.conversation WHERE r.sequence = ?""",
                *(snapshot.sequence, snapshot.sequence),
            )
            await take_claim(sql, claim, by_scheduler=True)
            return Assignment(claim, snapshot, payload, Tail(position, digest), attempts, progress)

        async def claim_next(sql: Sql) -> list[Assignment]:
            ready = await Snapshots(sql, owners).where(
                f"""{AT_TOP} AND r.status = 'queued'
                AND (SELECT safety_stop FROM deployment) IS NULL ORDER BY r.sequence LIMIT ?""",
                limit,
            )
            return [await assign(sql, snapshot) for snapshot in ready]

        assigned: Sequence[Assignment] = ()
        try:
            assigned = await self._writes.write(claim_next)
            return assigned
        finally:
            for token in held - {assignment.claim.token for assignment in assigned}:
                owners.drop(token)

    async def recover(self) -> int:
        async def recover(sql: Sql) -> int:
            runs = Snapshots(sql, self._writes.owners)
            claimed = await runs.where(f"{_SCHEDULED} AND r.status = 'running'")
            lapsed = [snapshot for snapshot in claimed if snapshot.run.status == "queued"]
            for snapshot in lapsed:
                await sql.all(
                    "UPDATE conversations SET token = NULL WHERE conversation_id = ?",
                    snapshot.run.conversation_id,
                )
                await sql.all(
                    """UPDATE runs SET status = 'queued', last_position = ?, updated_at = ?
                    WHERE sequence = ?""",
                    *(snapshot.last_position, await sql.now(), snapshot.sequence),
                )
            return len(lapsed)

        return await self._writes.write(recover)

    async def tally(self, claim: Claim, attempts: int, progress: int) -> None:
        await self._writes.write(
            lambda sql: sql.all(
                """UPDATE runs SET attempts = ?, progress = ? WHERE run_id = ?
                AND EXISTS (SELECT 1 FROM conversations WHERE conversation_id = ? AND token = ?)""",
                *(attempts, progress, claim.run_id, claim.conversation_id, claim.token),
            )
        )

    async def backlog(self) -> Backlog:
        async def oldest(sql: Sql, column: str, status: str) -> list[float]:
            statement = f"""SELECT r.{column} FROM runs r WHERE {_SCHEDULED} AND r.status = ?
                ORDER BY r.sequence LIMIT 1"""
            return [time for (time,) in await sql.all(statement, status)]

        async def backlog(sql: Sql) -> Backlog:
            total = await sql.all("SELECT unsettled FROM loads WHERE scope = ?", loads.TOTAL)
            tenants = await sql.all(
                "SELECT scope, unsettled FROM loads WHERE substr(scope, 1, 7) = ? "
                "ORDER BY unsettled DESC LIMIT 100",
                loads.TENANT,
            )
            owed = []
            for status in ("waiting", "queued", "running", "paused"):
                owed += await oldest(sql, "created_at", status)
            return Backlog(
                total[0][0] if total else 0,
                {scope.removeprefix(loads.TENANT): unsettled for scope, unsettled in tenants},
                min(await oldest(sql, "updated_at", "queued"), default=None),
                min(owed, default=None),
            )

        return await self._writes.database.read(backlog)


async def _require_same(sql: Sql, stored: Snapshot, submission: Submission) -> Snapshot:
    run, bodies = stored.run, await sql.all(_PAYLOAD, stored.sequence)
    payload = bodies[0][0] if bodies else None
    if submission != Submission(
        run.run_id, run.conversation_id, run.agent_id, payload, None, run.tenant, run.principal
    ):
        raise taken(stored)
    return stored


async def _require_owner(sql: Sql, conversation_id: str, principal: str | None) -> None:
    statement = "SELECT owner FROM conversations WHERE conversation_id = ?"
    if any(owner != principal for (owner,) in await sql.all(statement, conversation_id)):
        raise ForeignConversationError("This conversation is someone else's. Choose another id.")
