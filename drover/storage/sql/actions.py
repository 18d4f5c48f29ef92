"""The audit trail. An action is stored in the same transaction as its effect."""

from collections.abc import Sequence

from drover.storage.sql.database import Sql
from drover.storage.sql.snapshots import NEWEST
from drover_effect import Action, StoredAction

_FIELDS = ("action", "by", "call_id", "detail", "sequence", "time", "run_id", "agent_id")
_SELECT = """SELECT a.action, a.actor, a.call_id, a.detail, a.sequence, a.time, r.run_id, r.agent_id
    FROM actions a JOIN runs r ON r.sequence = a.run"""


async def record_actions(sql: Sql, run_id: str, actions: Sequence[Action]) -> None:
    """Under the run at the top, since only that has a tenant."""
    statement = "SELECT parent_run_id, sequence, tenant FROM runs WHERE run_id = ?"
    [(parent, run, tenant)] = await sql.all(statement, run_id)
    if parent:
        return await record_actions(sql, parent, actions)
    now = await sql.now()
    for one in actions:
        await sql.all(
            """INSERT INTO actions (run, tenant, time, action, actor, call_id, detail)
            VALUES (?, ?, ?, ?, ?, ?, ?)""",
            *(run, tenant, now, one.action, one.by, one.call_id, one.detail),
        )
    return None


async def read_actions(
    sql: Sql, run_id: str | None, tenant: str | None, before: int | None, limit: int
) -> list[StoredAction]:
    given = {
        "a.run = (SELECT sequence FROM runs WHERE run_id = ?)": run_id,
        "a.tenant = ?": tenant,
        "a.sequence < ?": NEWEST if before is None else before,
    }
    tests = {test: value for test, value in given.items() if value is not None}
    rows = await sql.all(
        f"{_SELECT} WHERE {' AND '.join(tests)} ORDER BY a.sequence DESC LIMIT ?",
        *(*tests.values(), limit),
    )
    return [StoredAction(**dict(zip(_FIELDS, row, strict=True))) for row in rows]
