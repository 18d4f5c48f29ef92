"""What SqliteStorage does with the file it is given, sound or not."""

import contextlib
import os
import sqlite3

import anyio
import pytest
from stored_agents import answer, gated, stepper

from drover import ConfigError, SqliteStorage, StorageError, resume_agent
from drover.storage.sqlite import writer
from drover.testing.conformance.attempts import started
from drover.testing.conformance.checks import together


def execute(path, script):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def test_every_file_is_private_whatever_the_umask(sqlite, path):
    before = os.umask(0)
    try:
        answer(sqlite)
    finally:
        os.umask(before)
    modes = {file.name: file.stat().st_mode & 0o777 for file in path.parent.iterdir()}
    assert modes == {f"runs.db{end}": 0o600 for end in ("", "-wal", "-shm", "-owners")}


def test_an_empty_file_is_adopted_and_made_private(sqlite, path):
    path.touch(0o644)
    assert answer(sqlite).status == "success"
    assert path.stat().st_mode & 0o777 == 0o600


def newer(path):
    with SqliteStorage(path) as storage:
        answer(storage)
    execute(path, "PRAGMA user_version = 99")


def cut_short(path):
    with SqliteStorage(path) as storage:
        answer(storage)
    os.truncate(path, 5000)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (newer, "format version 99"),
        (cut_short, "damaged"),
        (lambda path: execute(path, "CREATE TABLE notes (text)"), "another program's"),
        (lambda path: execute(path, "PRAGMA journal_mode = WAL; CREATE TABLE t (x)"), "another"),
        (lambda path: path.write_text("Dear diary,\n" * 500), "another kind of file"),
        (lambda path: path.write_text("7"), "another kind of file"),
    ],
)
def test_a_file_that_is_not_ours_is_refused_and_left_alone(make, cause, sqlite, path):
    make(path)
    before = path.read_bytes(), path.stat().st_mode
    error = answer(sqlite).error
    assert error.tag == "StorageError" and cause in error.message
    with pytest.raises(StorageError, match=cause):
        sqlite.list_runs()
    sqlite.close()
    assert (path.read_bytes(), path.stat().st_mode) == before


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_what_is_not_a_regular_file_is_refused_and_left_alone(make, sqlite, path):
    make(path)
    mode = path.stat().st_mode
    assert "another kind of file" in answer(sqlite).error.message
    assert path.stat().st_mode == mode


def flip_a_byte(path):
    path.write_bytes(path.read_bytes().replace(b"needle", b"noodle"))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (flip_a_byte, "entry 3 does not match its digest"),
        ("UPDATE entries SET body = 'text' WHERE position = 3", "entry 3 does not match"),
        ("DELETE FROM entries WHERE position = 2", "entry 2 is missing"),
        ("DELETE FROM entries WHERE position = 3", "entry 3 is missing"),
        ("DELETE FROM entries WHERE position > 3", "entry 4 is missing"),
    ],
)
def test_a_damaged_log_is_refused_and_left_alone(damage, cause, sqlite, path):
    answer(sqlite, conversation_id="c")
    answer(sqlite, gated(), "needle", conversation_id="c", run_id="r")
    sqlite.close()
    damage(path) if callable(damage) else execute(path, damage)
    before = path.read_bytes()
    resumed = resume_agent(gated(), "r", storage=sqlite).result.wait()
    for error in (resumed.error, answer(sqlite, conversation_id="c").error):
        assert error.tag == "StorageError" and cause in error.message
    for use in (sqlite.get_run, sqlite.cancel_run, lambda _: sqlite.export_conversation("c")):
        with pytest.raises(StorageError, match=cause):
            use("r")
    sqlite.close()
    assert path.read_bytes() == before
    assert answer(sqlite).status == "success"


def test_a_locked_file_stops_a_run_that_can_then_be_resumed(path):
    storage, steps = SqliteStorage(path, busy_timeout=0.05), []
    other = sqlite3.connect(path, isolation_level=None, check_same_thread=False)

    async def lock_once(n):
        steps.append(n)
        if steps == [0, 1]:
            other.execute("BEGIN IMMEDIATE")

    with storage, contextlib.closing(other):
        error = answer(storage, stepper(3, lock_once), run_id="r").error
        assert error.tag == "StorageError" and "locked" in error.message
        run = storage.get_run("r")
        assert (run.status, run.messages[2].content) == ("paused", "step 0")
        other.rollback()
        assert resume_agent(stepper(3, lock_once), "r", storage=storage).result.wait().unwrap()
    assert steps == [0, 1, 1, 2]


def test_a_full_disk_stops_a_run_that_can_then_be_resumed(spawn):
    child = spawn("""
        from resource import *
        async def big(n):
            return "x" * 50_000
        storage, spec = SqliteStorage(path), stepper(20, big)
        limits = getrlimit(RLIMIT_FSIZE)
        setrlimit(RLIMIT_FSIZE, (500_000, limits[1]))
        handle = run_agent(spec, "go", storage=storage, run_id="r")
        seen = [event for event in handle.events if event.kind == "tool_call_end"]
        error, run = handle.result.wait().error, storage.get_run("r")
        assert seen and seen == [e.event for e in run.events if e.event.kind == "tool_call_end"]
        print(error.tag, "full" in error.message, run.status)
        setrlimit(RLIMIT_FSIZE, limits)
        print(resume_agent(spec, "r", storage=storage).result.wait().turns)
    """)
    assert child.communicate()[0] == "StorageError True paused\n21\n"


def test_a_missing_folder_is_named_and_may_be_made_later(tmp_path):
    with SqliteStorage(tmp_path / "later" / "runs.db") as storage:
        error = answer(storage).error
        assert error.tag == "StorageError" and "later" in error.message
        with pytest.raises(StorageError, match="folder"):
            storage.list_runs()
        (tmp_path / "later").mkdir()
        assert answer(storage).status == "success"
        assert len(storage.list_runs().runs) == 1


@pytest.mark.parametrize("name", ["a b?mode=ro#%41", "file:x", "'é🐑\n", "\udcff", "~/home.db"])
def test_an_odd_path_is_only_a_path_and_is_fixed_at_the_start(name, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with SqliteStorage(name) as storage:
        monkeypatch.chdir(tmp_path.parent)
        assert storage.get_run(answer(storage).run_id).output == "done"
    assert (tmp_path / name.removeprefix("~/")).stat().st_size


@pytest.mark.parametrize("bad", ["", ":memory:", "a\0b", None, 3, b"runs.db"])
def test_what_is_not_a_path_is_a_config_error(bad):
    with pytest.raises(ConfigError, match="needs a file"):
        SqliteStorage(bad)


@pytest.mark.parametrize("bad", [-1, float("nan"), float("inf"), "5", None])
def test_a_bad_busy_timeout_is_a_config_error(bad, path):
    with pytest.raises(ConfigError, match="busy_timeout"):
        SqliteStorage(path, busy_timeout=bad)


def test_a_deleted_conversation_leaves_no_text_in_the_file(sqlite, path):
    answer(sqlite, input="needle " * 2000, conversation_id="c")
    sqlite.delete_conversation("c")
    sqlite.close()
    assert not [file for file in path.parent.iterdir() if b"needle" in file.read_bytes()]


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_waiting_writes_share_a_commit(backend, sqlite, monkeypatch):
    statements, connect = [], writer.connect

    def traced(*arguments):
        db = connect(*arguments)
        db.set_trace_callback(statements.append)
        return db

    async def main():
        owners = [await started(sqlite.ports, f"r{n}", f"c{n}") for n in range(50)]
        statements.clear()
        refused, *rest = await together(*(o.append() for o in [owners[0].successor(), *owners]))
        assert isinstance(refused, StorageError) and not any(isinstance(o, Exception) for o in rest)

    monkeypatch.setattr(writer, "connect", traced)
    anyio.run(main, backend=backend)
    assert 1 <= statements.count("COMMIT") <= 3
