"""Ids: minting drover's own, and checking those that callers choose."""

import os

from drover_effect.domain import limits
from drover_effect.domain.errors import ConfigError


def mint(prefix: str) -> str:
    """A new random id, such as `run_3f9c...`."""
    return f"{prefix}_{os.urandom(12).hex()}"


def is_id(value: object) -> bool:
    """Whether this can safely be stored and logged as an id."""
    return isinstance(value, str) and 0 < len(value) <= limits.ID_CHARS and value.isprintable()


def require_id(name: str, value: str) -> str:
    if not is_id(value):
        raise ConfigError(
            f"{name} must be text of 1 to {limits.ID_CHARS} printable characters, "
            f"not {value!r:.80}."
        )
    return value
