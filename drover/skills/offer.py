"""What the model gets: a list of skills in its prompt, and the tool that loads one."""

import functools
from pathlib import Path

from drover.skills.document import parse
from drover.skills.folder import SkillFolder
from drover.skills.skill import Skill, Unusable, cause_of, no_such_skill
from drover_effect import Media, RunContext, Supply, ToolError, dump_json, tool


@functools.lru_cache(maxsize=64)
def offer(skills: tuple[Skill, ...], tool_name: str) -> Supply:
    by_name = {skill.name: skill for skill in skills}

    def load(context: RunContext, name: str, file: str | None = None) -> str | Media:
        """Load a skill's instructions and the list of its files, or one of those files.

        Args:
            name: The skill's name.
            file: A path in the skill's folder. Leave it out to get the instructions.
        """
        if (skill := by_name.get(name)) is None:
            raise ToolError(no_such_skill(name, by_name))
        try:
            folder = SkillFolder(skill.path.parent, context.off_limits)
            return folder.read(file) if file else _instructions(skill, folder, context.cwd)
        except (Unusable, OSError) as error:
            what = f"{file or skill.path.name!r:.200} of skill {name!r}"
            raise ToolError(f"{what} was not loaded. {cause_of(error)}") from None

    # As JSON, a description cannot end its entry, or pass for another.
    entries = [dump_json({"name": s.name, "description": s.description}).decode() for s in skills]
    heading = (
        "You have the skills below, one to a line. When a task fits a skill's description, "
        f"call `{tool_name}` with its name first, and follow the instructions that you get."
    )
    return Supply((tool(load, name=tool_name, idempotent=True),), "\n".join([heading, *entries]))


def _instructions(skill: Skill, folder: SkillFolder, cwd: Path) -> str:
    document = parse(folder.text(skill.path.name))
    if document.field("name") != skill.name:
        raise Unusable("It has become another skill since the run began.")
    parts = [document.body or skill.description]
    files, is_whole = folder.listing()
    if files := [file for file in files if file != skill.path.name]:
        which = "The files" if is_whole else "Some of the files"
        parts.append(f"{which} of this skill, to load with `file`: {dump_json(files).decode()}")
        if folder.root.is_relative_to(cwd):  # Then a shell can run its scripts.
            place = dump_json(folder.root.relative_to(cwd).as_posix()).decode()
            parts.append(f"They are in {place}, under the working folder.")
    return "\n\n".join(parts)
