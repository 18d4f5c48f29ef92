"""Counts of unsettled submissions, so that a quota costs the same however long the queue is."""

from drover.storage.sql.database import Sql
from drover_effect import AdmissionQuotas, OverloadedError

TOTAL = "total"
TENANT = "tenant:"
OF_TENANT = f"substr(scope, 1, {len(TENANT)}) = '{TENANT}'"


def scopes(conversation_id: str, tenant: str | None, principal: str | None) -> dict[str, str]:
    """The rows that one submission counts in, each with the name of its quota."""
    rows = {f"conversation:{conversation_id}": "conversation"}
    if tenant is not None:
        rows |= {f"principal:{tenant}\n{principal}": "principal", TENANT + tenant: "tenant"}
    return rows | {TOTAL: "total"}


async def require_room(sql: Sql, rows: dict[str, str], quotas: AdmissionQuotas) -> None:
    statement = f"SELECT scope, unsettled FROM loads WHERE scope IN ({_marks(rows)})"
    for scope, unsettled in await sql.all(statement, *rows):
        if unsettled >= (limit := getattr(quotas, rows[scope])):
            raise OverloadedError(
                f"The {rows[scope]} quota of {limit:,} unsettled submissions is full. "
                "Nothing was stored. Try again once some have settled."
            )


async def count_in(sql: Sql, rows: dict[str, str]) -> None:
    await sql.all(
        f"""INSERT INTO loads VALUES {", ".join(["(?, 1)"] * len(rows))}
        ON CONFLICT (scope) DO UPDATE SET unsettled = loads.unsettled + 1""",
        *rows,
    )


async def count_out(sql: Sql, rows: dict[str, str]) -> None:
    await sql.all(f"DELETE FROM loads WHERE scope IN ({_marks(rows)}) AND unsettled <= 1", *rows)
    await sql.all(
        f"UPDATE loads SET unsettled = unsettled - 1 WHERE scope IN ({_marks(rows)})", *rows
    )


def _marks(rows: dict[str, str]) -> str:
    return ", ".join("?" * len(rows))
