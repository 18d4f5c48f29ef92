"""Checking a whole storage against its logs, and rebuilding what derives from them."""

import functools
from dataclasses import dataclass

from drover.storage.sql import findings
from drover.storage.sql.database import Database, Sql
from drover.storage.sql.findings import Finding
from drover_effect import Tail

_PAGE = """SELECT key, conversation_id, position, digest FROM conversations
    WHERE key > ? ORDER BY key LIMIT 20"""


@dataclass(frozen=True, slots=True)
class Audit:
    """What `verify` or `rebuild` found. The storage is sound if there are no `problems`.

    Attributes:
        problems: What is wrong, a line for each. Of a damaged log, only its first fault.
        mended: What was wrong until `rebuild` put it right.
    """

    conversations: int
    problems: list[str]
    mended: list[str]


@dataclass(frozen=True, slots=True)
class Restored:
    """What a restore did.

    Attributes:
        unsettled: How many runs it found unsettled. Each waits for an operator.
        replaced: The file that has the data from before the restore, if there was any.
    """

    generation: int
    unsettled: int
    replaced: str | None


async def verify(sql: Sql) -> Audit:
    """Writes nothing. All of its statements must see the storage as it was at one moment."""
    found, conversations, last = list[Finding](), 0, 0
    while page := await _examine_page(sql, last):
        found += [finding for some in page.values() for finding in some]
        conversations, last = conversations + len(page), max(page)
    found += await _examine_rest(sql)
    return Audit(conversations, [finding.problem for finding in found], [])


async def rebuild(database: Database) -> Audit:
    """A few conversations to a transaction, so that runs can write in between."""

    async def mend_page(sql: Sql, after: int) -> dict[int, list[Finding]]:
        page = await _examine_page(sql, after)
        for key, some in page.items():
            await _mend(sql, some)
            # The next run to open the conversation makes another, from the log.
            await sql.all("DELETE FROM checkpoints WHERE conversation = ?", key)
        return page

    async def mend_rest(sql: Sql) -> list[Finding]:
        rest = await _examine_rest(sql)
        await _mend(sql, rest)
        return rest

    found, conversations, last = list[Finding](), 0, 0
    while page := await database.write(functools.partial(mend_page, after=last)):
        found += [finding for some in page.values() for finding in some]
        conversations, last = conversations + len(page), max(page)
    found += await database.write(mend_rest)
    return Audit(
        conversations,
        [finding.problem for finding in found if not finding.remedy],
        [finding.problem for finding in found if finding.remedy],
    )


async def _examine_page(sql: Sql, after: int) -> dict[int, list[Finding]]:
    return {
        key: await findings.in_conversation(sql, key, conversation_id, Tail(position, digest))
        for key, conversation_id, position, digest in await sql.all(_PAGE, after)
    }


async def _examine_rest(sql: Sql) -> list[Finding]:
    checks = (findings.in_loads, findings.in_states, findings.in_tables)
    return [finding for check in checks for finding in await check(sql)]


async def _mend(sql: Sql, found: list[Finding]) -> None:
    for finding in found:
        for step in finding.remedy:
            await sql.all(*step)
