"""`PostgresStorage`."""

import _thread
import contextlib
import dataclasses
import re
import weakref
from collections.abc import Callable

from drover.concurrency import bridge
from drover.storage.postgres.origin import vouch
from drover.storage.sql import sql_ports
from drover.storage.sql.database import Sql
from drover.storage.sql.deployment import read_deployment
from drover.storage.sql.generations import begin_generation
from drover.storage.sql.owners import LeasedOwners
from drover.storage.sql.upkeep import Audit, Restored, rebuild, verify
from drover.storage.storage import Storage
from drover_effect import ConfigError, missing_extra

_SCHEMA_NAME = re.compile(r"(?!pg_)[a-z_][a-z0-9_]{0,62}")
_SECONDS = (0.1, 86_400)


class PostgresStorage(Storage):
    """Runs in a PostgreSQL database, which any number of machines may share (classes P and DP).

    It connects, and makes its schema, on first use. Needs the extra `postgres`.

    Args:
        url: `postgresql://user:password@host:port/database`, with any of libpq's parameters.
        schema: Where its tables are. Nothing else may be there.
        lease: Seconds after its process was last heard from until another may take a run over.
        timeout: Seconds to wait for a server that has gone away, or for a lock.
        connections: The most that its pool opens. One more listens for hints.
    """

    def __init__(
        self,
        url: str,
        *,
        schema: str = "drover",
        lease: float = 30.0,
        timeout: float = 30.0,
        connections: int = 4,
    ) -> None:
        try:
            from drover.storage.postgres.address import Address
            from drover.storage.postgres.connections import Settings
            from drover.storage.postgres.database import PostgresDatabase
        except ImportError as error:
            raise missing_extra("PostgresStorage", "postgres") from error
        _check(schema, connections, lease=lease, timeout=timeout)
        self.schema = schema
        self._address = Address(url if isinstance(url, str) else "")
        database = PostgresDatabase(Settings(self._address, schema, lease, timeout, connections))
        self._database, owners = database, LeasedOwners()
        # The ports may outlive this object. `owners` lasts exactly as long as they do.
        weakref.finalize(owners, _let_go, database.close).atexit = False
        ports = sql_ports(database, owners)
        super().__init__(dataclasses.replace(ports, wake=database, lease=lease))

    def close(self) -> None:
        self._database.close()

    def verify(self) -> Audit:
        """Check every log, and the ledger against the logs. Changes nothing."""
        return bridge.submit(self._database.inspect(verify)).result()

    def rebuild(self) -> Audit:
        """Derive statuses, positions, quota counts and checkpoints from the logs again.

        Runs may go on. A conversation whose log is damaged is reported, and left as it is.
        """
        self.require_tables()
        return bridge.submit(rebuild(self._database)).result()

    def begin_generation(self) -> Restored:
        """Call this on a database that was restored from a backup. Until then, it refuses runs.

        Every claim is void, hosts from before can write no more, and each unsettled run goes on
        only with `accept_drift`.
        """

        async def begin(sql: Sql) -> Restored:
            await vouch(sql)
            return Restored(*await begin_generation(sql, None), None)

        self.require_tables()
        return bridge.submit(self._database.write(begin)).result()

    def require_tables(self) -> None:
        """Raise `StorageError` unless drover's tables are there. Other uses would make them."""
        bridge.submit(self._database.inspect(read_deployment)).result()

    def __repr__(self) -> str:
        return f"PostgresStorage({self._address!r}, schema={self.schema!r})"


def _check(schema: object, connections: object, **durations: object) -> None:
    if not (isinstance(schema, str) and _SCHEMA_NAME.fullmatch(schema)):
        raise ConfigError(
            "schema must be up to 63 lower-case letters, digits and underscores, and start with "
            f"neither a digit nor pg_, unlike {schema!r:.100}."
        )
    if not (isinstance(connections, int) and connections >= 1):
        raise ConfigError(f"connections must be 1 or more, not {connections!r:.100}.")
    least, most = _SECONDS
    for name, value in durations.items():
        if not (isinstance(value, int | float) and least <= value <= most):
            raise ConfigError(f"{name} must be {least} to {most:,} seconds, not {value!r:.100}.")


def _let_go(close: Callable[[], None]) -> None:
    """The garbage collector may call this anywhere, so it takes no lock, as `Thread` would."""
    with contextlib.suppress(RuntimeError):  # The program is exiting.
        _thread.start_new_thread(close, ())
