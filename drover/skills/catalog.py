"""Which skill each name means, and whether a spec can have those that it names."""

import os
from collections.abc import Sequence

from drover.skills.search import Finding
from drover.skills.skill import Skill, SkillProblem, no_such_skill
from drover_effect import ConfigError

_PROBLEMS_SHOWN = 10


class Catalog:
    """Made from each folder's findings. The first folder to have a name owns it."""

    def __init__(self, findings: list[list[Finding]]) -> None:
        self.findings = findings
        self.problems: list[SkillProblem] = []
        self.overrides: list[str] = []
        # A broken skill keeps its name, or the one that it overrides would quietly stand in.
        self._owners: dict[str, Finding] = {}
        for found in findings:
            for name, finding in self._by_name(found).items():
                owner = self._owners.setdefault(name, finding)
                if not _is_same(owner, finding):
                    self.overrides.append(f"{finding.path}: {owner.path} overrides it.")
        self.skills = {n: f for n, f in sorted(self._owners.items()) if isinstance(f, Skill)}

    def _by_name(self, found: list[Finding]) -> dict[str, Finding]:
        named: dict[str, Finding] = {}
        for finding in found:
            first = named.setdefault(finding.name, finding)
            if isinstance(finding, Skill) and not _is_same(first, finding):
                cause = f"{first.path} has the name {first.name!r} too. Rename one."
                finding = SkillProblem(finding.name, cause, finding.path)
            if isinstance(finding, SkillProblem):
                named[finding.name] = finding
                self.problems.append(finding)
        return named

    def select(self, names: Sequence[str]) -> tuple[Skill, ...]:
        """In the order of their names, so that the prompt is the same from run to run."""
        wanted = set(names) - {"*"}
        broken = [p for p in self.problems if p.name in wanted and p.name not in self.skills]
        if broken:
            raise ConfigError(f"The spec names a broken skill.{_listed(broken)}")
        if unknown := sorted(wanted - self.skills.keys()):
            message = " ".join(no_such_skill(n, self._owners) for n in unknown[:_PROBLEMS_SHOWN])
            if self.problems:
                message += f" It may be among the broken ones.{_listed(self.problems)}"
            raise ConfigError(message)
        if "*" not in names:
            return tuple(self.skills[name] for name in sorted(wanted))
        if self.problems:
            raise ConfigError(
                'The spec has "*", which needs every skill. Mend those below, or name the ones '
                f"that it should have.{_listed(self.problems)}"
            )
        return tuple(self.skills.values())


def _is_same(one: Finding, other: Finding) -> bool:
    return one is other or os.path.realpath(one.path) == os.path.realpath(other.path)


def _listed(problems: list[SkillProblem]) -> str:
    lines = "".join(f"\n{problem}" for problem in problems[:_PROBLEMS_SHOWN])
    more = len(problems) - _PROBLEMS_SHOWN
    return lines + (f"\nThe registry's `problems` has {more} more." if more > 0 else "")
