"""Counts of unsettled submissions, so that a quota costs the same however long the queue is."""

import itertools

from drover.storage.sql.database import Sql
from drover_effect import AdmissionQuotas, OverloadedError

TOTAL = "total"
TENANT = "tenant:"
OF_TENANT = f"substr(scope, 1, {len(TENANT)}) = '{TENANT}'"

_LOCK = "loads"  # One for all rows: every submission counts in the total anyway.


def scopes(conversation_id: str, tenant: str | None, principal: str | None) -> dict[str, str]:
    """The rows that one submission counts in, each with the name of its quota."""
    rows = {f"conversation:{conversation_id}": "conversation"}
    if tenant is not None:
        rows |= {f"principal:{tenant}\n{principal}": "principal", TENANT + tenant: "tenant"}
    return rows | {TOTAL: "total"}


async def count_in(sql: Sql, rows: dict[str, str], quotas: AdmissionQuotas | None) -> None:
    """Checks and counts in one statement, since a transaction's operations may take turns."""
    limits = {scope: getattr(quotas, name) for scope, name in rows.items()} if quotas else {}
    is_full = " OR ".join(["(scope = ? AND unsettled >= ?)"] * len(limits))
    has_room = f"NOT EXISTS (SELECT 1 FROM loads WHERE {is_full})" if limits else "TRUE"
    statement = f"""INSERT INTO loads
        SELECT column1, 1 FROM (VALUES {", ".join(["(?)"] * len(rows))}) AS scopes WHERE {has_room}
        ON CONFLICT (scope) DO UPDATE SET unsettled = loads.unsettled + 1 RETURNING 1"""
    await sql.lock(_LOCK)
    while not await sql.all(statement, *rows, *itertools.chain(*limits.items())):
        await _require_room(sql, rows, limits)


async def count_out(sql: Sql, rows: dict[str, str]) -> None:
    await sql.lock(_LOCK)
    await sql.all(
        f"UPDATE loads SET unsettled = unsettled - 1 WHERE scope IN ({_marks(rows)})", *rows
    )
    await sql.all(f"DELETE FROM loads WHERE scope IN ({_marks(rows)}) AND unsettled <= 0", *rows)


async def _require_room(sql: Sql, rows: dict[str, str], limits: dict[str, int]) -> None:
    statement = f"SELECT scope, unsettled FROM loads WHERE scope IN ({_marks(rows)})"
    for scope, unsettled in await sql.all(statement, *rows):
        if unsettled >= limits[scope]:
            raise OverloadedError(
                f"The {rows[scope]} quota of {limits[scope]:,} unsettled submissions is full. "
                "Nothing was stored. Try again once some have settled."
            )


def _marks(rows: dict[str, str]) -> str:
    return ", ".join("?" * len(rows))
