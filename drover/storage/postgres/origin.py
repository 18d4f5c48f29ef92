"""Telling a restored copy from the database that drover last vouched for.

A row records where it is. A copy has the same values in another place. A standby and `pg_upgrade`
keep every number used here, so neither is taken for a copy.
"""

from drover.storage.sql.database import Sql
from drover_effect import StaleGenerationError

# A failover begins a timeline as well, but only a recovery that stops short has a target.
_REWOUND_TIMELINE = """CASE WHEN NOT pg_is_in_recovery() AND '' != concat(
        current_setting('recovery_target'), current_setting('recovery_target_time'),
        current_setting('recovery_target_xid'), current_setting('recovery_target_lsn'),
        current_setting('recovery_target_name'))
    THEN left(pg_walfile_name(pg_current_wal_lsn()), 8) END"""
_DATABASE = "(SELECT oid FROM pg_database WHERE datname = current_database())"

TABLE = """CREATE TABLE origin (
    database_oid OID NOT NULL,
    table_oid OID NOT NULL,
    written_by XID NOT NULL,
    timeline TEXT)"""

# OIDs alone would not do: two new clusters that load a dump alike give out the same ones.
RECORD = f"""INSERT INTO origin
    VALUES ({_DATABASE}, 'origin'::regclass, pg_current_xact_id()::xid, {_REWOUND_TIMELINE})"""
IS_ORIGINAL = f"""EXISTS (SELECT FROM origin
    WHERE database_oid = {_DATABASE} AND table_oid = tableoid AND written_by = xmin
    AND coalesce({_REWOUND_TIMELINE}, timeline) IS NOT DISTINCT FROM timeline)"""


async def vouch(sql: Sql) -> None:
    await sql.all("DELETE FROM origin")
    await sql.all(RECORD)


def is_a_copy(schema: str) -> StaleGenerationError:
    return StaleGenerationError(
        f"The schema {schema!r} was restored or copied, so its runs may have gone further than it "
        "shows. Nothing was changed. Run `drover restore` on it, and then start its hosts."
    )
