"""From the text that names a database to its `Storage`."""

from drover.storage.sqlite.storage import SqliteStorage
from drover.storage.storage import Storage
from drover_effect import ConfigError


def open_storage(text: str) -> Storage:
    """A path gives a `SqliteStorage`."""
    if "://" in text:  # A URL may hold a password, so it is not shown.
        raise ConfigError("The database must be the path of a SQLite file, not a URL.")
    return SqliteStorage(text)
