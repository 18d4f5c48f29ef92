"""Each shell block is valid bash, and each `drover` command in one has its verb and its flags.

Most need a server or an operator's machine, so they are not run here. The README's are, in
test_readme_walkthrough.py.
"""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from typer.main import get_command

from drover.cli.app import app

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")])
SCRIPTS = {
    str(page.relative_to(ROOT)): blocks
    for page in PAGES
    if (blocks := re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.S))
}
# At the start of a line, or after a pipe, `$(`, `&&` or a variable, and up to the next such thing.
COMMAND = re.compile(r"(?:^|[|(&]) *(?:\w+=\S+ )*drover ((?:'[^']*'|\"[^\"]*\"|[^|)&;#\n])+)", re.M)
VERBS = get_command(app).commands


@pytest.mark.parametrize("page", SCRIPTS)
def test_shell_blocks_are_valid_bash(page):
    for script in SCRIPTS[page]:
        subprocess.run(["bash", "-n"], input=script, text=True, check=True)


@pytest.mark.parametrize(
    "command",
    [
        command.strip()
        for blocks in SCRIPTS.values()
        for command in COMMAND.findall("".join(blocks).replace("\\\n", ""))
    ],
)
def test_a_command_has_its_verb_and_flags(command):
    verb, *words = shlex.split(command)
    if verb.startswith("-"):
        params, words = get_command(app).params, [verb, *words]
    else:
        params = VERBS[verb].params
    known = {"--help", *(flag for param in params for flag in param.opts + param.secondary_opts)}
    assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known
