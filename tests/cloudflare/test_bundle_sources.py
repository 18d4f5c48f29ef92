"""What a bundle takes of a user's code, and what it refuses before it downloads anything."""

import os
import re

import pytest

from drover import ConfigError
from drover.cloudflare.bundling import bundle, cache
from drover.cloudflare.bundling.sources import locate

PROJECT = {
    "agents.py": "import json, httpx, shop.tools\ndef later():\n    import lazy, optional",
    "lazy.py": "",
    "unused.py": "",
    "shop/__init__.py": "",
    "shop/tools.py": "from . import stock\nfrom rich.text import Text",
    "shop/stock.py": "",
    "shop/keys.json": "{}",
    "skills/greet/SKILL.md": "",
    "skills/.env": "",
    "bad.py": "def (",
    "my-agents.py": "",
    "email.py": "",
}
CODE = {"agents.py", "lazy.py", "shop/__init__.py", "shop/tools.py", "shop/stock.py"}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for name, text in PROJECT.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("target", ["agents:registry", "agents.py:registry"])
def test_only_imported_code_is_taken(target):
    name, sources = locate(target)
    assert (name, set(sources.files)) == ("agents:registry", CODE)


def test_an_included_folder_comes_without_its_hidden_files(tmp_path):
    _, sources = locate("agents:registry")
    sources.add_path(tmp_path / "skills")
    assert set(sources.files) == CODE | {"skills/greet/SKILL.md"}


def test_a_missing_package_is_named_with_its_importer(tmp_path):
    _, sources = locate("agents:registry")
    (tmp_path / "site" / "httpx").mkdir(parents=True)
    with pytest.raises(ConfigError, match=r"shop/tools\.py imports rich.*--with"):
        sources.require_all_in(tmp_path / "site")


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"target": "agents"}, "Expected module:name"),
        ({"target": "nowhere.py:x"}, "There is no 'nowhere.py'"),
        ({"target": "bad:x"}, "Cannot read bad.py"),
        ({"target": "my-agents.py:x"}, "cannot be the name of a module"),
        ({"target": "email.py:x"}, "has a module 'email' of its own"),
        ({"out": "shop"}, "holds something other than a bundle"),
        ({"include": [".."]}, "not in the working folder"),
        ({"env": ["KEY=hunter2"]}, "and no value: 'KEY'."),
        ({"allow": ['"]']}, "--allow takes"),
        ({"port": 70000}, "The port must be"),
        ({"requirements": ["--pre"]}, "A requirement is like"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(given, said, tmp_path):
    with pytest.raises(ConfigError, match=re.escape(said)):
        bundle(**{"target": "agents:registry", "out": "out", **given})
    assert not (tmp_path / "out").exists()


def test_pruning_removes_only_what_has_long_been_unused(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def folder_of(key):
        return cache.cached("archive", key, lambda folder: (folder / "made").touch())

    for key in (b"unused", b"used again"):
        os.utime(folder_of(key), (0, 0))
    kept = {folder_of(b"used again"), folder_of(b"new")}
    cache.prune()
    assert set((tmp_path / "drover" / "bundle").iterdir()) == kept
