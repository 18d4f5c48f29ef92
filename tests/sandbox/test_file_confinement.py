"""File tools stay inside the root, and away from secrets and the storage."""

import os

import pytest

from drover import SqliteStorage
from drover.sandbox.files import FileSandbox
from drover.tools import edit, glob, grep, ls, read, write

CALLS = [
    (read, {}),
    (write, {"content": "new"}),
    (edit, {"old_text": "private", "new_text": "new"}),
    (ls, {}),
    (glob, {"pattern": "*"}),
    (grep, {"pattern": "."}),
]


@pytest.mark.parametrize(("tool", "arguments"), CALLS, ids=[tool.name for tool, _ in CALLS])
def test_dots_absolute_paths_and_links_stay_inside(tool, arguments, root, use):
    beside = root.with_name("root-beside")
    (root / "folder").symlink_to(beside)
    (root / "file").symlink_to(beside / "private.txt")
    (root / "dangling").symlink_to(beside / "new.txt")
    paths = ["../root-beside/private.txt", str(beside / "private.txt"), "folder/private.txt"]
    for path in [*paths, "file", "dangling", "missing/../..", "folder/.."]:
        assert "outside the working folder" in use(tool, path=path, **arguments)
    assert [file.read_text() for file in beside.iterdir()] == ["private words"]


def test_searches_follow_no_links(root, use):
    (root / "folder").symlink_to(root.with_name("root-beside"))
    (root / "file").symlink_to(root.with_name("root-beside") / "private.txt")
    assert use(grep, pattern="private").startswith("[No line matches.]\n[Not searched: 2 ")
    assert use(glob, pattern="**") == "file\nfolder"


def test_links_and_absolute_paths_that_stay_inside_work(root, use):
    (root / "link").symlink_to("target")
    use(write, path="link", content="hello")
    assert (root / "link").is_symlink()
    assert use(read, path=str(root / "target")) == "1\thello"


def test_a_link_swapped_in_after_the_check_leads_nowhere(root, use, monkeypatch):
    (root / "folder").mkdir()
    real_open = os.open

    def swap_and_open(path, *arguments, **options):
        if path == "folder":
            (root / "folder").rmdir()
            (root / "folder").symlink_to(root.with_name("root-beside"))
        return real_open(path, *arguments, **options)

    monkeypatch.setattr(os, "open", swap_and_open)
    assert "cannot be used" in use(read, path="folder/private.txt")


def test_odd_paths_are_refused_without_hanging(root, use):
    os.mkfifo(root / "pipe")
    (root / "loop").symlink_to("loop")
    causes = {"pipe": "regular", "loop": "regular", "a\0": "NUL", ".": "folder", "x" * 300: "long"}
    for path, cause in causes.items():
        assert cause in use(read, path=path)
        assert cause in use(write, path=path, content="")
    assert "No line matches" in use(grep, pattern=".")


def test_env_files_and_git_writes_are_refused_unless_allowed(root, use):
    for name in (".env", ".env.local", ".env.example"):
        (root / name).write_text("KEY=1")
    (root / "alias").symlink_to(".env")
    for path in (".env", ".env.local", ".ENV", "alias"):
        assert "secrets" in use(read, path=path)
    assert use(grep, pattern="KEY").startswith(".env.example:1:KEY=1\n[Not searched")
    for path in (".git/hooks/pre-commit", "sub/.GIT/config", ".git"):
        assert "read-only" in use(write, path=path, content="x")
    allowing = {"sandbox": FileSandbox(allow_env_files=True, allow_git_writes=True)}
    assert use(read, allowing, path=".env") == "1\tKEY=1"
    assert "Wrote" in use(write, allowing, path=".git/config", content="x")


def test_the_storage_is_never_opened_under_any_name(root, use, monkeypatch):
    with SqliteStorage(root / "runs.db") as storage:
        stored = {"storage": storage}
        assert use(ls, stored) == "[The folder is empty.]"
        (root / "soft").symlink_to("runs.db")
        os.link(root / "runs.db-wal", root / "hard")
        opened, real_open = [], os.open
        monkeypatch.setattr(
            os, "open", lambda p, *a, **k: opened.append(p) or real_open(p, *a, **k)
        )
        for path in ("runs.db", "runs.db-journal", "soft", "hard"):
            assert "storage" in use(read, stored, path=path)
            assert "storage" in use(write, stored, path=path, content="x")
        assert "No line matches" in use(grep, stored, pattern=".")
        assert not {"runs.db", "runs.db-wal", "runs.db-shm", "soft", "hard"} & set(opened)
