"""Reading runs, with the status that they really have: a dead owner's run is not running."""

from collections.abc import Sequence
from typing import Any

from drover.storage.sql.database import Row, Sql
from drover.storage.sql.owners import Owners
from drover_effect import RunStatus, RunSummary, Snapshot

KEY_OF = "(SELECT key FROM conversations WHERE conversation_id = ?)"
AT_TOP = "r.parent_run_id IS NULL"
HAS_TURN = "r.status IN ('queued', 'running', 'paused')"
UNSETTLED = ("waiting", "queued", "running", "paused")
IS_UNSETTLED = f"r.status IN {UNSETTLED}"

_SELECT = """
    SELECT r.sequence, r.status, c.token, c.lease_until, r.attempts IS NOT NULL,
        r.run_id, c.conversation_id, r.agent_id,
        r.created_at, r.updated_at, r.parent_run_id, r.tenant, r.principal,
        c.owner, r.intent, r.epoch, r.restored_in,
        r.first_position, CASE WHEN r.status = 'running' THEN c.position ELSE r.last_position END
    FROM runs r JOIN conversations c ON c.key = r.conversation
"""
_STORED_AS: dict[str, tuple[str, ...]] = {
    "queued": ("queued", "waiting", "running"),
    "paused": ("paused", "running"),
}
_EVERY = ("queued", "running", "paused", "success", "error", "cancelled", "quota")
NEWEST = (1 << 63) - 1


class Snapshots:
    def __init__(self, sql: Sql, owners: Owners) -> None:
        self._sql = sql
        self._owners = owners

    async def where(self, condition: str, *parameters: object) -> list[Snapshot]:
        rows = await self._sql.all(f"{_SELECT} WHERE {condition}", *parameters)
        return [found for row in rows if (found := await self._snapshot(row))]

    async def of_run(self, run_id: str) -> Snapshot | None:
        return next(iter(await self.where("r.run_id = ?", run_id)), None)

    async def unsettled_in(self, conversation_id: str) -> Snapshot | None:
        """The run whose turn it is."""
        condition = f"r.conversation = {KEY_OF} AND {HAS_TURN}"
        return next(iter(await self.where(condition, conversation_id)), None)

    async def scan(
        self,
        statuses: Sequence[RunStatus] | None,
        conversation_id: str | None,
        before: int | None,
        limit: int,
        **columns: str | None,
    ) -> list[Snapshot]:
        """Those of `columns` that have a value must match."""
        before = NEWEST if before is None else before
        tests = {f"r.{name} = ?": value for name, value in columns.items() if value is not None}
        if conversation_id is not None:
            tests[f"r.conversation = {KEY_OF}"] = conversation_id
        elif statuses is None and not tests:
            return await self.where(
                f"{AT_TOP} AND r.sequence < ? ORDER BY r.sequence DESC LIMIT ?", before, limit
            )
        wanted = _EVERY if statuses is None else statuses
        # Only runs at the top have a tenant. Saying so as well would invite the wrong index.
        at_top = [] if conversation_id or columns.get("tenant") else [AT_TOP]
        within = " AND ".join([*tests, *at_top, "r.status = ?"])
        stored = sorted({name for status in wanted for name in _STORED_AS.get(status, (status,))})
        found: list[Snapshot] = []
        while stored and len(found) < limit:
            values = [x for status in stored for x in (*tests.values(), status, before, limit)]
            page = await self.where(_newest(within, len(stored)), *values, limit)
            found += [snapshot for snapshot in page if snapshot.run.status in wanted]
            if len(page) < limit:
                break
            before = page[-1].sequence
        return found[:limit]

    async def _snapshot(self, row: Row) -> Snapshot | None:
        status: Any
        sequence, status, token, lease_until, is_scheduled = row[:5]
        if status == "running" and not await self._holds(token, lease_until):
            # The owner may have finished, and let go, since the row was read.
            again = await self._sql.all(f"{_SELECT} WHERE r.sequence = ?", sequence)
            if not again or again[0] != row:
                return await self._snapshot(again[0]) if again else None
            status = "queued" if is_scheduled else "paused"
        status = "queued" if status == "waiting" else status
        run = RunSummary(row[5], row[6], row[7], status, *row[8:13])
        owner, intent, epoch, restored_in, first, last = row[13:]
        if last is None or last < first:  # Its first entry has a place, and is not there yet.
            first = last = None
        return Snapshot(
            run, sequence, bool(is_scheduled), owner, intent, epoch, first, last, restored_in
        )

    async def _holds(self, token: int | None, lease_until: float | None) -> bool:
        if token is None or not self._owners.is_held(token):
            return False
        return lease_until is None or lease_until > await self._sql.now()


def _newest(within: str, statuses: int) -> str:
    """One pass down the index for each status, so that the cost follows the limit alone.

    They share a statement, or a run that changed status between two would be missed. The unions
    are nested because a Durable Object allows only five in a row.
    """
    one = f"""SELECT sequence FROM (SELECT r.sequence FROM runs r
        WHERE {within} AND r.sequence < ? ORDER BY r.sequence DESC LIMIT ?) passes"""
    passes = one
    for _ in range(statuses - 1):
        passes = f"{one} UNION ALL SELECT sequence FROM ({passes}) passes"
    return f"r.sequence IN ({passes} ORDER BY sequence DESC LIMIT ?) ORDER BY r.sequence DESC"
