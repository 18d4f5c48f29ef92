"""The confined shell, under real bubblewrap."""

import fcntl
import socket

import pytest

from drover import SqliteStorage, run_agent
from drover.sandbox.bubblewrap import BubblewrapSandbox
from drover.sandbox.local import LocalSandbox
from drover.testing import call
from drover.tools import bash

pytestmark = pytest.mark.integration


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def shell(root, agent):
    def shell(command, sandbox=None, timeout=60, **options):
        spec = agent(call("bash", command=command, timeout=timeout), "done", tools=[bash])
        handle = run_agent(spec, "go", cwd=root, sandbox=sandbox or BubblewrapSandbox(), **options)
        assert handle.result.wait().unwrap() == "done"
        return handle.result.wait().messages[2].content

    return shell


def test_the_shell_cannot_reach_a_loopback_server(shell):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f": < /dev/tcp/127.0.0.1/{server.getsockname()[1]} && echo reached"
        assert "Connection refused" in shell(connect)
        assert shell(connect, LocalSandbox()) == "reached\n"


def test_dots_absolute_paths_and_links_stay_inside(shell, root, tmp_path):
    (outside := tmp_path / "outside.txt").write_text("private words")
    (root / "link").symlink_to(outside)
    (root / ".git").symlink_to(tmp_path)
    for path in ("../outside.txt", outside, "link", ".git/outside.txt"):
        assert "private words" not in shell(f"cat {path}; echo changed > {path}; echo in > inside")
    assert (outside.read_text(), (root / "inside").read_text()) == ("private words", "in\n")


def test_readable_folders_and_git_are_read_only(shell, root, tmp_path):
    for folder in (tmp_path / "library", root / ".git"):
        folder.mkdir()
        (folder / "a").write_text("seen\n")
        told = shell(
            f"cd {folder}; cat a; : > a", BubblewrapSandbox(readable=[tmp_path / "library"])
        )
        assert told.startswith("seen\n") and "Read-only" in told
    assert shell(": > .git/a", BubblewrapSandbox(allow_git_writes=True)) == "[No output.]"


def test_the_shell_has_no_capabilities_and_only_the_given_variables(shell, monkeypatch):
    monkeypatch.setenv("HOST_ONLY", "leak")
    told = shell("grep CapEff /proc/self/status; echo $GIVEN$HOST_ONLY", env={"GIVEN": "yes"})
    assert told.split() == ["CapEff:", "0" * 16, "yes"]


def test_the_storage_cannot_be_read_changed_or_moved(shell, root):
    (root / "data").mkdir()
    attempts = ["cat data/runs.db", "rm data/runs.db-wal", "echo x > data/runs.db-journal"]
    attempts += ["ln data/runs.db copy", "mv data moved"]
    command = "; ".join(f"({attempt}) 2> /dev/null && echo '{attempt}'" for attempt in attempts)
    with SqliteStorage(root / "data" / "runs.db") as storage:
        assert shell(command, storage=storage) == "[Exit code 1.]"
    with SqliteStorage(root / "data" / "runs.db") as storage:
        assert shell("echo again", storage=storage) == "again\n"


def test_a_timeout_ends_a_child_in_another_session(shell, root):
    told = shell("setsid flock lock sh -c 'echo held; sleep 60' & sleep 60", timeout=2)
    assert told == "held\n[Killed at its timeout of 2 s.]"
    with (root / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
