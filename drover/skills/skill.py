"""What a search finds: a skill, or a problem."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Skill:
    """A usable skill. `path` is its `SKILL.md`."""

    name: str
    description: str
    path: Path


@dataclass(frozen=True, slots=True)
class SkillProblem:
    """Why a file or folder is unusable. `name` is its skill's if that is known, or its folder's."""

    name: str
    cause: str
    path: Path

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class Unusable(Exception):
    """Says what is wrong with a file. Whoever catches it says which file."""


def cause_of(error: Unusable | OSError) -> str:
    """An `OSError`'s own text has the host's path, which is not for the model."""
    return f"It cannot be read: {error.strerror}." if isinstance(error, OSError) else str(error)


def no_such_skill(name: str, known: Iterable[str]) -> str:
    near = " or ".join(map(repr, difflib.get_close_matches(name[:100].lower(), list(known))))
    return f"There is no skill {name!r:.100}." + (f" Did you mean {near}?" if near else "")
