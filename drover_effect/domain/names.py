"""Ids: minting drover's own, and checking those that callers choose."""

import os
import re

from drover_effect.domain import limits
from drover_effect.domain.errors import ConfigError

_AT_HOME = re.compile(r"run_([0-9a-f]{24})_[0-9a-f]{24}")


def mint(prefix: str) -> str:
    """A new random id, such as `run_3f9c...`."""
    return f"{prefix}_{os.urandom(12).hex()}"


def home_of_run(run_id: str) -> str | None:
    """For a submission or one of its subagents, a name that its conversation alone has."""
    found = _AT_HOME.fullmatch(run_id)
    return found[1] if found else None


def child_run_id(parent_run_id: str, call_id: str) -> str:
    """The same in every attempt, and with its parent's home."""
    home = home_of_run(parent_run_id)
    return "_".join(filter(None, ("run", home, call_id.removeprefix("call_"))))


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
