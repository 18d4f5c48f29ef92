"""Ids: minting drover's own, and checking those that callers choose."""

import os

from drover_effect.domain import limits
from drover_effect.domain.errors import ConfigError


def mint(prefix: str) -> str:
    """A new random id, such as `run_3f9c...`."""
    return f"{prefix}_{os.urandom(12).hex()}"


def require_id(name: str, value: object) -> str:
    """Refuse an id that could not safely be stored, logged and put in a URL's segment."""
    if not (isinstance(value, str) and 0 < len(value) <= limits.ID_CHARS and value.isprintable()):
        raise ConfigError(
            f"{name} must be text of 1 to {limits.ID_CHARS} printable characters, "
            f"not {value!r:.80}."
        )
    return value
