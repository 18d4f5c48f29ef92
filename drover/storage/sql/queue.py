"""The part of the `SubmissionLedger` that a scheduler's work goes through."""

from collections.abc import Sequence

from drover.storage.sql import loads
from drover.storage.sql.database import Row, Sql
from drover.storage.sql.owners import LeasedOwners
from drover.storage.sql.snapshots import AT_TOP, HAS_TURN, UNSETTLED, Snapshots
from drover.storage.sql.writes import Writes, insert_conversation, insert_run, take_claim, taken
from drover_effect import (
    AdmissionQuotas,
    Assignment,
    Backlog,
    Claim,
    ConfigError,
    ForeignConversationError,
    RunSummary,
    Snapshot,
    Submission,
    Tail,
)

_SCHEDULED = f"{AT_TOP} AND r.attempts IS NOT NULL"
_LAPSED = "(c.token IS NULL OR c.lease_until <= ?)"

# Whether the run is there; whether its conversation is, whose it is, and whether it is in use.
_BEFORE_ADMISSION = f"""
    SELECT EXISTS (SELECT 1 FROM runs WHERE run_id = ?), c.key IS NOT NULL, c.owner,
        EXISTS (SELECT 1 FROM runs r WHERE r.conversation = c.key AND {HAS_TURN})
    FROM deployment LEFT JOIN conversations c ON c.conversation_id = ?"""


def _oldest_first(status: str) -> str:
    """Told of just one status, PostgreSQL may walk the primary key, past every settled run."""
    return f"r.status IN ('{status}', '{status}') ORDER BY r.status, r.sequence"


_READY = f"""{AT_TOP} AND (SELECT safety_stop FROM deployment) IS NULL
    AND {_oldest_first("queued")} LIMIT ?"""
_WORK = """SELECT (SELECT body FROM payloads WHERE run = r.sequence),
        c.position, c.digest, r.attempts, r.progress
    FROM runs r JOIN conversations c ON c.key = r.conversation
    WHERE r.sequence IN ({}) ORDER BY r.sequence"""


def _of_oldest(status: str, column: str = "created_at") -> str:
    return f"(SELECT r.{column} FROM runs r WHERE {_SCHEDULED} AND {_oldest_first(status)} LIMIT 1)"


_BACKLOG = f"""SELECT (SELECT unsettled FROM loads WHERE scope = '{loads.TOTAL}'),
    {_of_oldest("queued", "updated_at")}, {", ".join(map(_of_oldest, UNSETTLED))}"""
_BUSIEST_TENANTS = f"""SELECT scope, unsettled FROM loads
    WHERE {loads.OF_TENANT} AND unsettled > 0 ORDER BY unsettled DESC LIMIT 100"""


class SqlQueue:
    _writes: Writes

    async def admit(
        self,
        submission: Submission,
        quotas: AdmissionQuotas | None = None,
        *,
        owner_only: bool = False,
    ) -> Snapshot:
        run_id, conversation_id = submission.run_id, submission.conversation_id
        tenant, principal = submission.tenant, submission.principal
        counted = loads.scopes(conversation_id, tenant, principal)

        async def admit(sql: Sql) -> Snapshot:
            [(is_repeat, exists, owner, is_in_use)] = await sql.all(
                _BEFORE_ADMISSION, run_id, conversation_id
            )
            owner = owner if exists else principal
            if is_repeat:
                return await self._same_run(sql, submission)
            if owner_only and owner != principal:
                raise ForeignConversationError(
                    "This conversation is someone else's. Choose another id."
                )
            await loads.count_in(sql, counted, quotas)
            if not exists:
                await insert_conversation(sql, conversation_id, principal)
            sequence, now = await insert_run(sql, submission, "waiting" if is_in_use else "queued")
            await sql.all("INSERT INTO payloads VALUES (?, ?)", sequence, submission.payload)
            agent_id = submission.agent_id
            run = RunSummary(
                run_id, conversation_id, agent_id, "queued", now, now, None, tenant, principal
            )
            return Snapshot(run, sequence, True, owner, None, 0, None, None, 0)

        if submission.payload is None or submission.parent_run_id is not None:
            raise ConfigError("A submission for a scheduler needs a payload, and has no parent.")
        return await self._writes.write(admit, [conversation_id, run_id])

    async def _same_run(self, sql: Sql, submission: Submission) -> Snapshot:
        stored = await Snapshots(sql, self._writes.owners).of_run(submission.run_id)
        assert stored
        bodies = await sql.all("SELECT body FROM payloads WHERE run = ?", stored.sequence)
        run, payload = stored.run, bodies[0][0] if bodies else None
        if submission != Submission(
            run.run_id, run.conversation_id, run.agent_id, payload, None, run.tenant, run.principal
        ):
            raise taken(stored)
        return stored

    async def claim_next(self, limit: int, lease: float | None = None) -> list[Assignment]:
        owners, held = self._writes.owners, set[int]()

        async def assign(sql: Sql, snapshot: Snapshot, work: Row) -> Assignment:
            claim = Claim(snapshot.run.run_id, snapshot.run.conversation_id, lease)
            owners.hold(claim.token)
            held.add(claim.token)
            await take_claim(sql, claim, by_scheduler=True)
            payload, position, digest, attempts, progress = work
            return Assignment(claim, snapshot, payload, Tail(position, digest), attempts, progress)

        async def claim_next(sql: Sql) -> list[Assignment]:
            # To SQLite, a negative limit is none.
            ready = await Snapshots(sql, owners).where(_READY + sql.skip_locked, max(limit, 0))
            sequences = ", ".join(f"{snapshot.sequence:d}" for snapshot in ready)
            work = await sql.all(_WORK.format(sequences)) if ready else ()
            return [await assign(sql, *pair) for pair in zip(ready, work, strict=True)]

        assigned: Sequence[Assignment] = ()
        try:
            assigned = await self._writes.write(claim_next, [])
            return assigned
        finally:
            for token in held - {assignment.claim.token for assignment in assigned}:
                owners.drop(token)

    async def recover(self) -> int:
        async def recover(sql: Sql) -> int:
            runs = Snapshots(sql, self._writes.owners)

            async def without_owner(condition: str, *parameters: object) -> list[Snapshot]:
                claimed = await runs.where(f"r.status = 'running' AND {condition}", *parameters)
                return [snapshot for snapshot in claimed if snapshot.run.status == "queued"]

            if isinstance(self._writes.owners, LeasedOwners):  # The rows tell all there is to know.
                suspects = await without_owner(f"{_SCHEDULED} AND {_LAPSED}", await sql.now())
            else:
                suspects = await without_owner(_SCHEDULED)
            lapsed = [  # Only these are locked, and looked at again, so that no owner has to wait.
                locked
                for seen in suspects
                for locked in await without_owner(f"r.sequence = ?{sql.skip_locked}", seen.sequence)
            ]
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

        return await self._writes.write(recover, [])

    async def tally(self, claim: Claim, attempts: int, progress: int) -> None:
        await self._writes.write(
            lambda sql: sql.all(
                """UPDATE runs SET attempts = ?, progress = ? WHERE run_id = ?
                AND EXISTS (SELECT 1 FROM conversations WHERE conversation_id = ? AND token = ?)""",
                *(attempts, progress, claim.run_id, claim.conversation_id, claim.token),
            ),
            [claim.conversation_id],
        )

    async def backlog(self) -> Backlog:
        async def backlog(sql: Sql) -> Backlog:
            [(total, ready_since, *admitted)] = await sql.all(_BACKLOG)
            tenants = await sql.all(_BUSIEST_TENANTS)
            return Backlog(
                total or 0,
                {scope.removeprefix(loads.TENANT): unsettled for scope, unsettled in tenants},
                ready_since,
                min((time for time in admitted if time is not None), default=None),
            )

        return await self._writes.database.read(backlog)
