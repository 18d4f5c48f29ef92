"""Finding the skills under a folder, and reading only those that have changed."""

import os
import time
from collections import deque
from pathlib import Path

from drover.skills.document import parse
from drover.skills.folder import SkillFolder, is_passed_over
from drover.skills.skill import Skill, SkillProblem, Unusable, cause_of

DEPTH = 4
FOLDERS = 5000

# File times are coarse: a second edit this soon after the first may leave them as they were.
_SETTLING_NS = 20_000_000

Finding = Skill | SkillProblem
_Stamp = tuple[int, ...]


class Search:
    """One of a registry's folders, and what was there last time."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._known: dict[str, tuple[_Stamp, Skill]] = {}

    def run(self) -> list[Finding]:
        before, self._known = self._known, {}
        found: list[Finding] = []
        visited: set[str] = set()
        waiting = deque([(self.root, 0)])
        for _ in range(FOLDERS + 1):
            folder, depth = waiting.popleft()
            try:
                try:
                    found.append(self._finding(f"{folder}{os.sep}SKILL.md", before))
                except FileNotFoundError:
                    file, folders = _look_in(folder, visited)
                    if file:
                        found.append(self._finding(file, before))
                    elif depth < DEPTH:
                        waiting.extend((inner, depth + 1) for inner in folders)
            except OSError as error:
                path = Path(error.filename or folder)
                found.append(SkillProblem(os.path.basename(folder), cause_of(error), path))
            if not waiting:
                return found
        cause = f"It has more than {FOLDERS:,} folders. Give one that holds only skills."
        return [*found, SkillProblem("", cause, Path(self.root))]

    def _finding(self, file: str, before: dict[str, tuple[_Stamp, Skill]]) -> Finding:
        status = os.stat(file)
        stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if (known := before.get(file)) and known[0] == stamp:
            self._known[file] = known
            return known[1]
        has_settled = abs(time.time_ns() - status.st_ctime_ns) > _SETTLING_NS
        finding = _read(Path(file))
        if has_settled and isinstance(finding, Skill):
            self._known[file] = (stamp, finding)
        return finding


def _look_in(folder: str, visited: set[str]) -> tuple[str | None, list[str]]:
    """The folder's `skill.md`, in any case, and its subfolders. None, if a link leads back here."""
    if (real := os.path.realpath(folder)) in visited:
        return None, []
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if not is_passed_over(entry.name)]
    visited.add(real)
    file = next((entry.path for entry in entries if entry.name.lower() == "skill.md"), None)
    return file, sorted(entry.path for entry in entries if _may_be_a_folder(entry))


def _may_be_a_folder(entry: os.DirEntry[str]) -> bool:
    """A link to nothing may be a skill that has moved, so it is followed, and reported."""
    return not os.path.isfile(entry) if entry.is_symlink() else entry.is_dir()


def _read(path: Path) -> Finding:
    name = path.parent.name
    try:
        document = parse(SkillFolder(path.parent).text(path.name))
        name = document.field("name")
        return Skill(name, document.field("description"), path)
    except (Unusable, OSError) as error:
        return SkillProblem(name, cause_of(error), path)
