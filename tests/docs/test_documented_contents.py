"""Nothing is missing from the manual's lists, and the README's links lead somewhere."""

import ast
import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text("utf-8")
EXAMPLES = ROOT / "examples"
PARTS = {"todo/todos.py"}  # Imported by an example, and not one itself.
PROGRAMS = {file.relative_to(EXAMPLES).as_posix() for file in EXAMPLES.rglob("*.py")} - PARTS


def test_each_example_names_the_class_that_it_is_listed_with():
    page = (ROOT / "docs" / "examples.md").read_text("utf-8")
    listed = re.findall(r"^\| `(\S+)` \|[^|]+\| (E|P|DN|DP|DC) \|", page, re.M)
    named = [
        (program, name)
        for program in PROGRAMS
        for name in re.findall(
            r"Deployment class (\w+)",
            ast.get_docstring(ast.parse((EXAMPLES / program).read_bytes())) or "",
        )
    ]
    assert {program for program, _ in named} == PROGRAMS
    assert sorted(listed) == sorted(named)


@pytest.mark.parametrize(
    "module", ["drover", "drover.client", "drover.host", "drover.state", "drover.testing"]
)
def test_each_public_name_is_in_the_reference(module):
    page = (ROOT / "docs" / "reference.md").read_text("utf-8")
    listed = re.findall(rf"^::: {module}\.(\w+)$", page, re.M)
    assert set(importlib.import_module(module).__all__) - set(listed) == set()


def test_each_page_is_in_the_readmes_table():
    listed = re.findall(r"^\| \[.*?\]\((?:docs/)?(\S+)\)", README, re.M)
    assert {name.lower() for name in listed} == {page.name for page in ROOT.glob("docs/*.md")}


@pytest.mark.parametrize("link", sorted(set(re.findall(r"\]\((\S+?)\)", README))))
def test_a_link_in_the_readme_has_its_file_and_heading(link):
    """mkdocs checks the links of every other page."""
    path, _, anchor = link.partition("#")
    assert (ROOT / path).exists()
    if anchor:
        headings = re.findall(r"^#+ (.*)", (ROOT / path).read_text("utf-8"), re.M)
        assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
