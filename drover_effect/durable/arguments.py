"""Checking what an application passes to a storage's methods."""

from collections.abc import Iterable
from typing import Any, get_args

from drover_effect.domain.errors import ConfigError
from drover_effect.domain.log import RunStatus
from drover_effect.domain.names import require_id

LARGEST_PAGE = 1000
_STATUSES = [status for literal in get_args(RunStatus) for status in get_args(literal)]


def require_statuses(given: Any) -> list[RunStatus]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    statuses = list(given) if several else [given]
    if any(status not in _STATUSES for status in statuses):
        raise ConfigError(f"A status is one of {', '.join(_STATUSES)}; not {given!r:.100}.")
    return statuses


def require_cursor(cursor: object) -> int:
    if not (isinstance(cursor, int) and 0 <= cursor < 1 << 63):
        raise ConfigError(f"A cursor is a whole number that drover gave, not {cursor!r:.100}.")
    return cursor


def require_page(cursor: object, limit: object) -> int | None:
    """Gives the cursor."""
    if not (isinstance(limit, int) and 0 < limit <= LARGEST_PAGE):
        raise ConfigError(f"limit must be from 1 to {LARGEST_PAGE}, not {limit!r:.100}.")
    return None if cursor is None else require_cursor(cursor)


def require_ids(**optional: str | None) -> None:
    for name, value in optional.items():
        if value is not None:
            require_id(name, value)
