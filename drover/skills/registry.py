"""`SkillRegistry`."""

import itertools
import logging
import os
import sys
import threading
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

import anyio.to_thread

from drover.concurrency.process import ProcessBound
from drover.skills.catalog import Catalog
from drover.skills.offer import offer
from drover.skills.search import Search
from drover.skills.skill import Skill, SkillProblem
from drover_effect import ConfigError, Supply

log = logging.getLogger("drover")


class SkillRegistry(ProcessBound):
    """The skills under some folders, for `run_agent(skills=...)`. Share one between runs.

    Each run sees the files as they are when it starts or resumes.

    Args:
        folders: Each holds skills' folders, or is one. If two have a name, the first wins.
    """

    def __init__(self, *folders: str | os.PathLike[str]) -> None:
        if not folders:
            raise ConfigError("SkillRegistry needs a folder, as in SkillRegistry('skills').")
        self._searches = [Search(root) for root in dict.fromkeys(map(_checked, folders))]
        self._catalog = Catalog([])
        self._searches_begun = self._last_finished = 0
        self._lock = threading.Lock()
        super().__init__()

    def __repr__(self) -> str:
        return f"SkillRegistry({', '.join(repr(search.root) for search in self._searches)})"

    @property
    def skills(self) -> Mapping[str, Skill]:
        """The usable skills, by name. This looks at the files, so it blocks."""
        return MappingProxyType(self._catalog_after(self._searches_begun).skills)

    @property
    def problems(self) -> Sequence[SkillProblem]:
        """The broken skills, each with its file and cause. This blocks too."""
        return list(self._catalog_after(self._searches_begun).problems)

    async def supply(self, names: Sequence[str], taken: Collection[str]) -> Supply:
        """The prompt's list of these skills, and their tool. Or a `ConfigError`."""
        asked_at = self._searches_begun
        spares = (f"load_skill_{number}" for number in itertools.count(2))
        tool_name = next(n for n in itertools.chain(["load_skill"], spares) if n not in taken)

        def work() -> Supply:
            if skills := self._catalog_after(asked_at).select(names):
                return offer(skills, tool_name)
            log.warning("%r has no skills", self)
            return Supply()

        if sys.platform == "emscripten":  # Pyodide has no threads, and its files are in memory.
            return work()
        return await anyio.to_thread.run_sync(work, abandon_on_cancel=True)

    def _catalog_after(self, asked_at: int) -> Catalog:
        """Any search that began after the question answers it, so a crowd of runs shares one."""
        with self._lock:
            if self._last_finished <= asked_at:
                self._searches_begun += 1
                findings = [search.run() for search in self._searches]
                if findings != self._catalog.findings:
                    self._adopt(Catalog(findings))
                self._last_finished = self._searches_begun
            return self._catalog

    def _adopt(self, catalog: Catalog) -> None:
        old, self._catalog = self._catalog, catalog
        logged = {*old.problems, *old.overrides}
        for note in (*catalog.problems, *catalog.overrides):
            if note not in logged:
                log.warning("A skill is not usable. %s", note)

    def after_fork(self, in_child: bool) -> None:
        if in_child:
            self._lock = threading.Lock()


def _checked(folder: str | os.PathLike[str]) -> str:
    if not isinstance(folder, str | os.PathLike) or folder == "":
        raise ConfigError(f"SkillRegistry takes one path in each argument, not {folder!r:.80}.")
    path = str(Path(os.path.expanduser(folder)).absolute())
    if not os.path.isdir(path):
        raise ConfigError(f"SkillRegistry takes folders, and {path!r} is not one.")
    return path
