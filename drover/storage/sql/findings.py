"""Where the tables disagree with the logs, and how to mend that if the logs know better."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from drover.storage.sql import loads
from drover.storage.sql.database import Row, Sql
from drover.storage.sql.logged import Damaged, Logged, LoggedRun, read_log
from drover.storage.sql.snapshots import IS_UNSETTLED, UNSETTLED
from drover_effect import Tail, is_json

_RUNS = """SELECT run_id, status, first_position, last_position, attempts IS NOT NULL,
        EXISTS (SELECT 1 FROM payloads WHERE run = r.sequence), sequence
    FROM runs r WHERE conversation = ?"""
_COUNTED = f"""SELECT r.sequence, c.conversation_id, r.tenant, r.principal
    FROM runs r JOIN conversations c ON c.key = r.conversation
    WHERE r.sequence > ? AND r.attempts IS NOT NULL AND {IS_UNSETTLED}
    ORDER BY r.sequence LIMIT 10000"""
_STATES = """SELECT conversation_id, body FROM states
    WHERE conversation_id > ? ORDER BY conversation_id LIMIT 50"""
_PARENTS = {
    "runs": ("conversation", "conversations", "key"),
    "entries": ("conversation", "conversations", "key"),
    "payloads": ("run", "runs", "sequence"),
    "actions": ("run", "runs", "sequence"),
}


@dataclass(frozen=True, slots=True)
class Finding:
    """`remedy` has statements, each followed by its parameters. Without one, data is lost."""

    problem: str
    remedy: tuple[Row, ...] = ()


class _Run(NamedTuple):
    run_id: str
    status: str
    first_position: int | None
    last_position: int | None
    is_scheduled: bool
    has_payload: bool
    sequence: int


async def in_conversation(sql: Sql, key: int, conversation_id: str, tail: Tail) -> list[Finding]:
    where = f"conversation {conversation_id!r}"
    try:
        log = await read_log(sql, key)
    except Damaged as damage:
        return [Finding(f"{where}: {damage}")]
    runs = sorted((_Run(*row) for row in await sql.all(_RUNS, key)), key=lambda run: run.sequence)
    # To agree with a log that has lost its end would be to repeat what that end recorded.
    reach = max([tail.position, *(run.last_position or 0 for run in runs)])
    if reach > log.tail.position:
        return [Finding(f"{where}: entry {log.tail.position + 1} is missing")]
    found = [*_in_tail(key, tail, log.tail), *_in_runs(key, runs, log)]
    return [Finding(f"{where}: {finding.problem}", finding.remedy) for finding in found]


def _in_tail(key: int, tail: Tail, logged: Tail) -> Iterator[Finding]:
    if tail != logged:
        statement = "UPDATE conversations SET position = ?, digest = ? WHERE key = ?"
        yield Finding(
            f"its tail is not its last entry, {logged.position}",
            ((statement, logged.position, logged.digest, key),),
        )


def _in_runs(key: int, runs: list[_Run], log: Logged) -> Iterator[Finding]:
    for run_id in sorted(log.runs.keys() - {run.run_id for run in runs}):
        yield Finding(f"run {run_id!r} is in the log and not in the ledger")
    is_in_use = any(logged.status in UNSETTLED for logged in log.runs.values())
    for run in runs:
        if run.is_scheduled and not run.has_payload:
            yield Finding(f"run {run.run_id!r} has lost what was submitted")
        if logged := log.runs.get(run.run_id):
            yield from _in_status(key, run, _statuses_for(run, logged))
            yield from _in_positions(run, logged)
        elif not run.is_scheduled or run.status in ("paused", "success", "error", "quota"):
            yield Finding(f"run {run.run_id!r} has the status {run.status!r} and is not in the log")
        elif run.status != "cancelled":
            yield from _in_status(key, run, ["waiting"] if is_in_use else ["queued", "running"])
            is_in_use = True


def _statuses_for(run: _Run, logged: LoggedRun) -> list[str]:
    """The likeliest first. Taking a claim, and losing one, leave no record."""
    if logged.status not in UNSETTLED:
        return [logged.status]
    if logged.status == "running":
        return ["running", "queued"] if run.is_scheduled else ["running"]
    return [logged.status if run.is_scheduled else "paused", "running"]


def _in_status(key: int, run: _Run, fitting: list[str]) -> Iterator[Finding]:
    if run.status not in fitting:
        remedy: list[Row] = [
            ("UPDATE runs SET status = ? WHERE run_id = ?", fitting[0], run.run_id)
        ]
        if "running" in (run.status, fitting[0]):
            remedy.append(("UPDATE conversations SET token = NULL WHERE key = ?", key))
        yield Finding(
            f"run {run.run_id!r} is {run.status!r} in the ledger, and {fitting[0]!r} by the log",
            tuple(remedy),
        )


def _in_positions(run: _Run, logged: LoggedRun) -> Iterator[Finding]:
    first, last = logged.first_position, logged.last_position
    ends_at_tail = run.status == "running" and logged.status in UNSETTLED
    if run.first_position != first or not (ends_at_tail or run.last_position == last):
        statement = "UPDATE runs SET first_position = ?, last_position = ? WHERE run_id = ?"
        yield Finding(
            f"run {run.run_id!r} has entries {first} to {last}, and the ledger has others",
            ((statement, first, last, run.run_id),),
        )


async def in_loads(sql: Sql) -> list[Finding]:
    counted, last = Counter[str](), 0
    while page := await sql.all(_COUNTED, last):
        for _, *submitter in page:
            counted.update(loads.scopes(*submitter).keys())
        last = page[-1][0]
    stored = {row[0]: row[1] for row in await sql.all("SELECT scope, unsettled FROM loads")}
    found = []
    for scope in sorted(counted.keys() | stored.keys()):
        if stored.get(scope) != counted.get(scope):
            remedy: list[Row] = [("DELETE FROM loads WHERE scope = ?", scope)]
            if counted[scope]:
                remedy.append(("INSERT INTO loads VALUES (?, ?)", scope, counted[scope]))
            problem = f"quota {scope!r} counts {stored.get(scope, 0)}, and has {counted[scope]}"
            found.append(Finding(f"{problem} unsettled", tuple(remedy)))
    return found


async def in_states(sql: Sql) -> list[Finding]:
    """Only the application knows a state's type."""
    damaged, last = list[str](), ""
    while page := await sql.all(_STATES, last):
        damaged += [conversation_id for conversation_id, body in page if not is_json(body)]
        last = page[-1][0]
    return [Finding(f"conversation {id!r}: its state is not JSON") for id in damaged]


async def in_tables(sql: Sql) -> list[Finding]:
    [(rows,)] = await sql.all("SELECT count(*) FROM deployment")
    found = [] if rows == 1 else [Finding(f"table deployment has {rows} rows, and not 1")]
    for table, (column, parent, key) in _PARENTS.items():
        [(orphans,)] = await sql.all(
            f"""SELECT count(*) FROM {table} t
            WHERE NOT EXISTS (SELECT 1 FROM {parent} p WHERE p.{key} = t.{column})"""
        )
        if orphans:
            found.append(Finding(f"table {table} has {orphans:,} row(s) with no {column}"))
    return found
