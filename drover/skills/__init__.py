"""Skills: instructions in the Agent Skills format, which a model loads when it needs them."""

from drover.skills.registry import SkillRegistry
from drover.skills.skill import Skill, SkillProblem

__all__ = ["Skill", "SkillProblem", "SkillRegistry"]
