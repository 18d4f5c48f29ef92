"""A copy of all that one object stores, and putting it back as a new generation."""

import base64
import contextlib
import hashlib
import json
import re
from dataclasses import dataclass, replace
from typing import Any

from drover.storage.sql.database import Database, Sql
from drover.storage.sql.deployment import read_deployment
from drover.storage.sql.generations import begin_generation
from drover.storage.sql.schema import tables
from drover.storage.sql.upkeep import verify
from drover_effect import FORMAT_VERSION, ConfigError, NotFoundError, well_formed

BACKUP_BYTES = 256 * 2**20

_TABLES = re.findall(r"CREATE TABLE (\w+)", " ".join(tables(key="", number="", blob="")))


@dataclass(frozen=True, slots=True)
class Backup:
    """`digest` covers the rest. `problems` is what verification found when it was made."""

    format: int
    conversation: str
    created_at: float
    problems: list[str]
    tables: dict[str, list[list[Any]]]
    digest: str = ""

    def sealed(self) -> "Backup":
        # As floats, since a JSON tool may write 5.0 as 5, or round a token. No token is used again.
        text = json.dumps([self.format, self.conversation, self.tables], sort_keys=True)
        canonical = json.dumps(json.loads(text, parse_int=float))
        return replace(self, digest=hashlib.sha256(canonical.encode()).hexdigest())


async def back_up(database: Database, stored_id: str) -> Backup:
    """An object does nothing else during an operation, so the copy is of one moment."""

    async def copy(sql: Sql) -> Backup:
        rows = {name: await sql.all(f"SELECT * FROM {name}") for name in _TABLES}
        if not (rows["conversations"] or rows["states"]):
            raise NotFoundError("There is no such conversation.")
        plain = {name: [list(map(_plain, row)) for row in some] for name, some in rows.items()}
        problems = (await verify(sql)).problems
        return Backup(FORMAT_VERSION, stored_id, await sql.now(), problems, plain).sealed()

    return await database.read(copy)


async def restore(database: Database, stored_id: str, backup: Backup) -> dict[str, int]:
    """All or nothing. Gives the generation, and how many runs now wait for an operator."""
    if backup.format != FORMAT_VERSION:
        raise _refused(f"has format {backup.format}, and this drover reads {FORMAT_VERSION}")
    if backup != backup.sealed() or set(backup.tables) != set(_TABLES):
        raise _refused("is not as it was made")
    if backup.conversation != stored_id:
        raise _refused(f"is of the conversation {backup.conversation!r:.300}")

    async def put_back(sql: Sql) -> tuple[int, int]:
        replaced = await read_deployment(sql)
        for name in _TABLES:
            await sql.all(f"DELETE FROM {name}")
            for row in backup.tables[name]:
                marks = ", ".join("?" * len(row))
                await sql.all(f"INSERT INTO {name} VALUES ({marks})", *map(_stored, row))
        if problems := (await verify(sql)).problems:
            raise _refused(f"is damaged ({problems[0]})")
        return await begin_generation(sql, replaced)

    generation, unsettled = await database.write(put_back)
    return {"generation": generation, "unsettled": unsettled}


async def catch_up_with_restore(database: Database, restored_at: int) -> None:
    """After all objects' files were put back at once, each begins a generation as it wakes."""

    async def is_from_before(sql: Sql) -> bool:
        has_old_runs = await sql.all("SELECT 1 FROM runs WHERE created_at < ? LIMIT 1", restored_at)
        return bool(has_old_runs) and (await read_deployment(sql)).generation < restored_at * 1000

    if restored_at and await database.read(is_from_before):
        await database.write(lambda sql: begin_generation(sql, None))


def _plain(value: object) -> object:
    return {"base64": base64.b64encode(value).decode()} if isinstance(value, bytes) else value


def _stored(value: object) -> object:
    match value:
        case {"base64": str(text)}:
            with contextlib.suppress(ValueError):
                return base64.b64decode(text)
        case None | float():
            return value
        case str() if value == well_formed(value):
            return value
        case int() if -(2**63) <= value < 2**63:
            return value
    raise _refused("has a value that no table can hold")


def _refused(reason: str) -> ConfigError:
    return ConfigError(f"The backup {reason}. Nothing was changed.")
