"""Ordinary calls that would damage a project, show a secret or mislead the model."""

import os
from pathlib import Path

import pytest

from drover import BubblewrapSandbox, SqliteStorage
from drover.tools import bash, edit, grep, read, write


def test_a_write_makes_nothing_under_a_name_that_was_not_meant(root, use):
    assert "not expanded" in use(write, path="~/notes.txt", content="a")
    assert "names a folder" in use(write, path="new/.", content="a")
    assert not list(root.iterdir())
    with SqliteStorage(root / "runs.db") as storage:
        assert "storage" in use(write, {"storage": storage}, path="runs.db-journal/a", content="a")


def test_an_edit_does_not_mix_encodings(root, use):
    (root / "a").write_bytes(b"caf\xe9 tea")
    assert "not UTF-8" in use(edit, path="a", old_text="tea", new_text="th\xe9")
    assert "not UTF-8" in use(edit, path="a", old_text="caf\ufffd", new_text="milk")
    use(edit, path="a", old_text="tea", new_text="milk")
    assert (root / "a").read_bytes() == b"caf\xe9 milk"


def test_grep_says_when_its_glob_left_nothing_to_search(root, use):
    (root / "a.py").write_text("tea")
    assert "No file fits" in use(grep, pattern="tea", glob="!*.md")
    assert use(grep, pattern="milk", glob="*.py") == "[No line matches.]"


def test_a_backup_of_an_env_file_is_refused(root, use):
    (root / ".env~").write_text("private words")
    assert "off limits" in use(read, path=".env~")


@pytest.mark.integration
def test_the_confined_shell_cannot_open_env_files(root, use):
    for name in (".env", "linked"):
        (root / name).write_text("private words")
    (root / ".envrc").symlink_to("linked")
    (root / ".env.local").symlink_to("../root-beside/private.txt")
    (root / ".env.example").write_text("template")
    command = "cat .env .envrc .env.*; rm .env; : > .env"
    told = use(bash, {"sandbox": BubblewrapSandbox()}, command=command)
    assert "template" in told and "private words" not in told
    allowed = {"sandbox": BubblewrapSandbox(allow_env_files=True)}
    assert use(bash, allowed, command="cat .env") == "private words"


@pytest.mark.integration
def test_the_confined_shell_cannot_open_a_subfolders_env_file_even_after_a_move(root, use):
    (root / "apps/api").mkdir(parents=True)
    (root / "apps/api/.env").write_text("private words")
    (root / "apps/api/notes").write_text("public words")
    options = {"sandbox": BubblewrapSandbox()}
    for command in ("cat apps/api/{.env,notes}; mv apps .venv", "cat .venv/api/{.env,notes}"):
        told = use(bash, options, command=command)
        assert "public words" in told and "private words" not in told


@pytest.mark.integration
def test_a_folder_that_cannot_be_searched_for_env_files_is_covered_whole(root, use, monkeypatch):
    def scandir(path, scandir=os.scandir):  # No mode would keep root out.
        if "closed" in Path(path).parts:
            raise PermissionError
        return scandir(path)

    (root / "closed").mkdir()
    (root / "closed/.env").write_text("private words")
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        command = "chmod 700 closed; cat closed/.env"
        assert "No such file" in use(bash, {"sandbox": BubblewrapSandbox()}, command=command)
