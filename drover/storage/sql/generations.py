"""What turns a copy of a storage into its successor, after a restore."""

from drover.storage.sql.database import Sql
from drover.storage.sql.deployment import read_deployment
from drover.storage.sql.snapshots import AT_TOP, IS_UNSETTLED
from drover_effect import ConfigError, Deployment


async def begin_generation(sql: Sql, replaced: Deployment | None) -> tuple[int, int]:
    """Void every claim, and mark every unsettled run. Gives the generation, and those runs' number.

    The storage keeps the name and the safety stop of the one that it replaces, if that had them.
    """
    own = await read_deployment(sql)
    replaced = replaced or own
    if own.name and replaced.name and own.name != replaced.name:
        raise ConfigError(
            f"The backup is of the deployment {own.name!r}, and would replace {replaced.name!r}. "
            "Nothing was changed. Check both paths."
        )
    generation = max(int(await sql.now() * 1000), own.generation + 1, replaced.generation + 1)
    stop = own.safety_stop if replaced.safety_stop is None else replaced.safety_stop
    await sql.all(
        "UPDATE deployment SET name = ?, generation = ?, safety_stop = ?",
        *(own.name or replaced.name, generation, stop),
    )
    await sql.all(
        "UPDATE conversations SET token = NULL, lease_until = NULL WHERE token IS NOT NULL"
    )
    await sql.all(f"UPDATE runs AS r SET restored_in = ? WHERE {IS_UNSETTLED}", generation)
    [(held,)] = await sql.all(f"SELECT count(*) FROM runs r WHERE {AT_TOP} AND {IS_UNSETTLED}")
    return generation, held
