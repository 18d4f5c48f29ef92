"""The examples and the manual name this version, and label each adapter."""

import re
import tomllib
from pathlib import Path

import drover
from drover import Plugin, Storage

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
VERSIONS = (ROOT / "docs" / "versions.md").read_text("utf-8")


def test_each_example_pins_this_version():
    texts = {file: file.read_text("utf-8") for file in (ROOT / "examples").rglob("*.py")}
    for file in (file for file, text in texts.items() if "Deployment class" in text):
        pin = re.search(r"^Requires: drover-agents(?:\[(.*)\])?==(.*)", texts[file], re.M)
        assert pin and pin[2] == PROJECT["version"], file
        assert not pin[1] or set(pin[1].split(",")) <= PROJECT["optional-dependencies"].keys()


def test_the_changelog_begins_with_this_version():
    newest = re.search(r"^## (\d\S+)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.M)[1]
    assert re.fullmatch(rf"{re.escape(newest)}(rc\d+)?", PROJECT["version"])


def test_each_adapter_has_a_label():
    rows = re.findall(r"^\| (.*?) \| (?:Stable|Beta|Experimental) \|", VERSIONS, re.M)
    adapters = {
        name
        for name in drover.__all__
        if isinstance(kind := getattr(drover, name), type)
        and kind.__module__.startswith("drover.")
        and kind is not Storage
        and (issubclass(kind, Plugin) or name.endswith(("Model", "Storage", "Sandbox", "Runtime")))
    }
    assert adapters and adapters - set(re.findall(r"`(\w+)`", " ".join(rows))) == set()
