"""Every example, and every Python block of the README and the docs, prints what it says it does.

A block is a whole program, and the `text` block straight after it is its output. An example's
output follows `Prints:` in its docstring. In both, `...` matches anything.

examples/todo is a server, which tests/integration/test_todo_example.py drives in a browser.
"""

import ast
import doctest
import re
import runpy
import socket
import sys
import textwrap
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pytest

from drover import ModelRequest
from drover.testing import Reply, ScriptedModel, call

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
NO_FIXED_OUTPUT = ("demo.py", "support.py")  # test_readme_walkthrough.py runs the second.
EXAMPLES = [file for file in sorted(ROOT.glob("examples/*.py")) if file.name not in NO_FIXED_OUTPUT]
MARKS = {
    "coding_agent.py": [pytest.mark.integration],  # It needs bubblewrap.
    "hosted.py": [pytest.mark.integration],  # It starts two servers.
}
BLOCK = re.compile(
    r"^( *)```py(?:thon)?\b.*?\n(.*?)^\1```\n(?:\s*```text\n(.*?)^\1```)?", re.M | re.S
)


def blocks() -> Iterator[object]:
    for page in PAGES:
        text = page.read_text("utf-8")
        for block in BLOCK.finditer(text):
            line = text.count("\n", 0, block.start(2))
            # Padded, so that a traceback gives the page's line numbers.
            source = "\n" * line + textwrap.dedent(block[2])
            yield pytest.param(source, block[3] or "", id=f"{page.relative_to(ROOT)}:{line}")


def stand_in(request: ModelRequest) -> Reply:
    """Calls the first tool with the input's last word, and answers with the result."""
    last = request.messages[-1]
    if last.role == "tool" or not request.tools:
        return last.content
    tool, word = request.tools[0], re.findall(r"\w+", last.content)[-1]
    return call(tool.name, **dict.fromkeys(tool.parameters.get("required", ()), word))


@pytest.fixture
def check(monkeypatch, tmp_path, capsys):
    """Runs a program offline, in an empty folder, and compares what it prints."""

    def refuse(*_: object) -> None:
        raise AssertionError("A documented program must not use the network or a real model.")

    def only_to_loopback(
        self, address, connect=socket.socket.connect
    ):  # For a host that it starts.
        return connect(self, address) if address[0] == "127.0.0.1" else refuse()

    monkeypatch.setattr("drover.models.names.resolve_model", partial(ScriptedModel, stand_in))
    monkeypatch.setattr("drover.models.local.LocalModel.respond", refuse)
    monkeypatch.setattr("socket.socket.connect", only_to_loopback)
    monkeypatch.chdir(tmp_path)

    def check(program: Path, expected: str, *arguments: str) -> None:
        expected = textwrap.dedent(expected).strip()
        assert expected.strip("."), "Say what it prints: in a text block, or after `Prints:`."
        monkeypatch.setattr(sys, "argv", [str(program), *arguments])
        runpy.run_path(str(program), run_name="__main__")
        printed = capsys.readouterr().out.strip()
        if not doctest.OutputChecker().check_output(expected, printed, doctest.ELLIPSIS):
            assert printed == expected  # Fails, with a diff.

    return check


def promised_by(example: Path) -> str:
    return (ast.get_docstring(ast.parse(example.read_bytes())) or "").partition("Prints:\n")[2]


@pytest.mark.parametrize(("source", "expected"), list(blocks()))
def test_a_block_prints_the_text_that_follows_it(source, expected, check, tmp_path):
    program = tmp_path / "block.py"
    program.write_text(source, "utf-8")
    check(program, expected)


@pytest.mark.parametrize(
    "example", [pytest.param(e, id=e.name, marks=MARKS.get(e.name, ())) for e in EXAMPLES]
)
def test_an_example_prints_what_its_docstring_says(example, check):
    check(example, promised_by(example))


def test_the_concurrent_example_also_runs_on_trio(check):
    example = ROOT / "examples" / "concurrent_runs.py"
    check(example, promised_by(example), "trio")
