"""Where a command's runs are: in a database, or at a host."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from drover.cli.database_options import DEFAULT_DB
from drover_effect import ConfigError

if TYPE_CHECKING:
    from drover import Storage
    from drover.client import Client

_PATIENCE_SECONDS = 3.0  # Someone is waiting, and may have mistyped the address.
_HAS_PASSWORD = re.compile(r"://(.*:.*@|.*password)")


@dataclass(frozen=True, slots=True)
class Location:
    """The options as they were given. `--host` wins over a database in the environment."""

    db: str | None
    host: str | None
    schema: str | None

    def __post_init__(self) -> None:
        if self.host is not None and self._db_was_typed:
            raise ConfigError("Give either --db or --host.")

    @property
    def _db_was_typed(self) -> bool:
        return self.db not in (None, os.environ.get("DROVER_DB"))

    @contextmanager
    def open(self, *, create: bool = False) -> Iterator["Storage | Client"]:
        """Both have `list_runs`, `get_run` and `cancel_run`."""
        if self.host is not None:
            from drover.client import Client

            with Client(self.host, patience=_PATIENCE_SECONDS) as client:
                yield client
        else:
            from drover.host.databases import open_existing, open_storage

            opener = open_storage if create else open_existing
            with opener(DEFAULT_DB if self.db is None else self.db, schema=self.schema) as storage:
                yield storage

    def command(self, verb: str, *arguments: str, **options: str | None) -> str:
        """A line for a shell, which reaches this same place and shows no password."""
        db = self.db if self._db_was_typed else None
        is_secret = bool(db and _HAS_PASSWORD.search(db))
        options |= {"db": None if is_secret else db, "schema": self.schema, "host": self.host}
        flags = [word for name, value in options.items() if value for word in (f"--{name}", value)]
        tail = shlex.join(flags) + (' --db "$DROVER_DB"' if is_secret else "")
        parts = [shlex.join(arguments), tail.strip()]
        if any(argument.startswith("-") for argument in arguments):
            parts = [parts[1], "--", parts[0]]
        return " ".join(filter(None, ("drover", verb, *parts)))
