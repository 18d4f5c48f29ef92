"""The part of the `SubmissionLedger` that the hosts of one storage share."""

from drover.storage.sql.database import Sql
from drover.storage.sql.writes import Writes
from drover_effect import ConfigError, Deployment


class SqlDeployment:
    _writes: Writes

    async def deployment(self) -> Deployment:
        return await self._writes.database.read(read_deployment)

    async def join(self, name: str | None) -> Deployment:
        async def join(sql: Sql) -> Deployment:
            if (known := (await read_deployment(sql)).name) not in (None, name):
                raise ConfigError(
                    f"This storage belongs to the deployment {known!r}, and this host is "
                    f"{repr(name) if name else 'unnamed'}. Check the database, and the name."
                )
            if known != name:
                await sql.all("UPDATE deployment SET name = ?", name)
            return await read_deployment(sql)

        joined = await self._writes.database.write(join)
        self._writes.generation = joined.generation
        return joined

    async def set_safety_stop(self, reason: str | None) -> None:
        await self._writes.write(
            lambda sql: sql.all("UPDATE deployment SET safety_stop = ?", reason)
        )

    async def lead(self) -> bool:
        return self._writes.owners.lead()

    async def resign(self) -> None:
        self._writes.owners.resign()


async def read_deployment(sql: Sql) -> Deployment:
    [row] = await sql.all("SELECT name, generation, safety_stop FROM deployment")
    return Deployment(*row)
