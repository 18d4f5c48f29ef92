"""Where a database is, and how to speak of it without giving its password away."""

import re

import psycopg
from psycopg.conninfo import conninfo_to_dict

from drover_effect import ConfigError, StorageError, printable

SCHEMES = ("postgresql://", "postgres://")

_DEFAULTS = {"connect_timeout": "5", "fallback_application_name": "drover", "keepalives_idle": "30"}
_ADVICE = {
    "25006": "It is a standby, or set to be read-only. Use the primary.",
    "42501": (
        "To make drover's tables, the role needs CREATE on the database, or a schema of its own. "
        "To use them, it needs SELECT, INSERT, UPDATE and DELETE, and USAGE on their sequences."
    ),
    "42P01": "The schema was dropped, or is being restored.",
    "53100": "Free some space. Nothing confirmed is lost.",
    "55P03": "Another connection has kept it locked. Nothing confirmed is lost.",
}


class Address:
    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url) if url.startswith(SCHEMES) and "\0" not in url else None
        except (psycopg.Error, UnicodeError):  # Its text quotes the URL.
            given = None
        if given is None or _has_split_password(url, str(given.get("port", ""))):
            raise ConfigError(
                "PostgresStorage needs a URL like postgresql://user:password@host:5432/database. "
                "Percent-encode any @, /, % or space in its parts."
            )
        self.options = {**_DEFAULTS, **given, "client_encoding": "UTF8", "autocommit": True}
        parts = {"user": "{}@", "host": "{}", "port": ":{}", "dbname": "/{}"}
        shown = (form.format(given[part]) for part, form in parts.items() if part in given)
        self._shown = "postgresql://" + "".join(shown)

    def __repr__(self) -> str:
        return repr(self._shown)

    def failure(self, error: psycopg.Error, advice: str = "") -> StorageError:
        """Only the first line is kept, since the others may quote what was being stored."""
        said = error.diag.message_primary or str(error).partition("\n")[0]
        advice = advice or _ADVICE.get(error.sqlstate or "", "")
        return StorageError(f"Cannot use {self!r}: {printable(said)}. {advice}".rstrip())


def _has_split_password(url: str, port: str) -> bool:
    """After a bare @ or /, libpq takes the rest of a password for a host, and errors show it."""
    rest = url.partition("://")[2]
    after_user = re.sub(r"^[^@/]*@", "", rest)
    return "@" in re.sub(r"[?&](user|password)=[^&]*", "", after_user) or bool(
        port.strip("0123456789,")
    )
