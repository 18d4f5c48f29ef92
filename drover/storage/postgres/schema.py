"""Opening drover's schema: making it if it is new, and refusing it if it is not ours."""

from psycopg.sql import Identifier

from drover.storage.postgres import origin, receipts
from drover.storage.postgres.link import Link
from drover.storage.sql.schema import tables
from drover_effect import FORMAT_VERSION, StorageError

_CONTENTS = """SELECT c.relname, has_schema_privilege(n.oid, 'USAGE') FROM pg_namespace n
    LEFT JOIN pg_class c ON c.relnamespace = n.oid WHERE n.nspname = ?"""
_TABLES = [
    # Byte order is the fastest, and no upgrade of the server's C library can change it.
    *(
        statement.replace(" TEXT", ' TEXT COLLATE "C"')
        for statement in tables(key="BIGSERIAL PRIMARY KEY", number="BIGINT", blob="BYTEA")
    ),
    receipts.TABLE,
    origin.TABLE,
    origin.RECORD,
    "CREATE TABLE drover_format (version BIGINT NOT NULL)",
    f"INSERT INTO drover_format VALUES ({FORMAT_VERSION})",
]


async def set_up(link: Link, begin: list[str], *, may_create: bool) -> None:
    """Safe when many do it at once. Where the tables exist, it needs no right to create any."""
    schema = link.schema
    *_, [(encoding,)], _, contents = await link.exchange(
        *begin,
        "SHOW server_encoding",
        f"SELECT pg_advisory_xact_lock({link.lock_key('setup')})",
        link.bind(_CONTENTS, schema),
    )
    if encoding != "UTF8":
        raise StorageError(
            f"The database has the encoding {encoding}, and drover needs UTF8. "
            "Nothing was changed. Create one with ENCODING 'UTF8'."
        )
    if not all(may_use for _, may_use in contents):  # The tables would be made as temporary ones.
        raise StorageError(f"This role needs USAGE on the schema {schema!r}. Nothing was changed.")
    if names := {name for name, _ in contents if name}:
        await _require_ours(link, names)
    elif may_create:
        create = [] if contents else [f"CREATE SCHEMA {Identifier(schema).as_string()}"]
        await link.exchange(*create, *_TABLES)
    else:
        raise StorageError(f"The schema {schema!r} has no drover tables. Check it, and the URL.")
    await link.exchange("COMMIT")


async def _require_ours(link: Link, names: set[str]) -> None:
    if "drover_format" not in names:
        raise StorageError(
            f"The schema {link.schema!r} has another program's tables. Nothing was changed. "
            "Give drover a schema of its own."
        )
    [[(version,)]] = await link.exchange("SELECT max(version) FROM drover_format")
    if version != FORMAT_VERSION:
        raise StorageError(
            f"The schema {link.schema!r} has format version {version}, and this drover reads "
            f"{FORMAT_VERSION}. Nothing was changed. If it is newer, upgrade drover."
        )
