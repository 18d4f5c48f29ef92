"""From the text that names a database to its `Storage`."""

import os
from typing import Any

from drover.storage.postgres.storage import PostgresStorage
from drover.storage.sqlite.storage import SqliteStorage
from drover_effect import ConfigError


def open_storage(
    text: str, *, schema: str | None = None, lease: float | None = None
) -> SqliteStorage | PostgresStorage:
    """A path gives a `SqliteStorage`, and a URL a `PostgresStorage`."""
    options: dict[str, Any] = {"schema": schema, "lease": lease}
    given = {name: value for name, value in options.items() if value is not None}
    if text.startswith(("postgresql://", "postgres://")):
        return PostgresStorage(text, **given)
    # Either may hold a password, so it is not shown. The second is libpq's other notation.
    if "://" in text or any(word.startswith(("dbname=", "password=")) for word in text.split()):
        raise ConfigError("The database must be the path of a SQLite file, or a postgresql:// URL.")
    if text in ("", ":memory:"):
        raise ConfigError(f"The database must be a file or a postgresql:// URL, not {text!r}.")
    if given:
        raise ConfigError(f"A {' and a '.join(given)} can be set for PostgreSQL, but not SQLite.")
    return SqliteStorage(text)


def open_existing(text: str, *, schema: str | None = None) -> SqliteStorage | PostgresStorage:
    """Refuses a mistyped name, which would otherwise become a new, empty database."""
    storage = open_storage(text, schema=schema)
    if isinstance(storage, PostgresStorage):
        storage.require_tables()
    elif not os.path.isfile(storage.path):
        raise ConfigError(f"There is no database at {storage.path!r}.")
    return storage
