"""Backing up, verifying, rebuilding and restoring a SQLite file, by library and by command."""

import contextlib
import os
import re
import sqlite3
import threading
import time
from pathlib import Path

import anyio
import pytest
from drills import at_rest, drover, host, submit
from stored_agents import answer, gated, stepper

from drover import Approve, ConfigError, SqliteStorage, StorageError, resume_agent
from drover_effect import Submission, Tail


def execute(path, statement, *parameters):
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement, parameters).fetchall()


def run_ids(path):
    return [run_id for (run_id,) in execute(path, "SELECT run_id FROM runs ORDER BY sequence")]


def names(folder):
    return sorted(file.name for file in folder.iterdir() if not file.name.endswith("-owners"))


@pytest.fixture
def backup(tmp_path):
    return tmp_path / "backup.db"


@pytest.fixture
def filled(sqlite):
    """Two settled runs, a paused one, and two submissions of which the second waits."""
    for run_id in ("first", "second"):
        answer(sqlite, stepper(1), run_id=run_id, conversation_id="chat")
    answer(sqlite, gated(), run_id="paused", conversation_id="held")
    for run_id in ("ready", "behind"):
        work = Submission(run_id, "queue", "stepper", b"{}", None, "acme", "ann")
        anyio.run(sqlite.ports.ledger.admit, work)
    sqlite.close()
    return sqlite


def test_a_backup_is_one_private_file_that_verifying_leaves_as_it_is(filled, backup):
    filled.backup(backup)
    before = backup.read_bytes()
    audit = SqliteStorage(backup).verify()
    assert (audit.conversations, audit.problems) == (3, [])
    assert backup.read_bytes() == before and backup.stat().st_mode & 0o777 == 0o600
    assert names(backup.parent) == ["backup.db", "runs.db"]


def test_backups_checks_and_rebuilds_are_consistent_while_runs_write(filled, tmp_path):
    done, statuses = threading.Event(), []

    def write():
        while not done.is_set():
            statuses.append(answer(filled, stepper(3)).status)

    (writer := threading.Thread(target=write)).start()
    try:
        for n in range(3):
            confirmed = 5 + len(statuses)
            filled.backup(copy := tmp_path / f"{n}.db")
            assert len(run_ids(copy)) >= confirmed
            for audit in (SqliteStorage(copy).verify(), filled.verify(), filled.rebuild()):
                assert audit.problems == audit.mended == []
    finally:
        done.set()
        writer.join()
    assert set(statuses) == {"success"}


@pytest.mark.parametrize("taken", ["backup.db", "backup.db-wal"])
def test_a_backup_overwrites_nothing(filled, backup, taken):
    backup.with_name(taken).write_text("precious")
    with pytest.raises(ConfigError, match="overwrites nothing"):
        filled.backup(backup)
    with pytest.raises(ConfigError, match="own files"):
        filled.backup(filled.path + "-wal")
    assert backup.with_name(taken).read_text() == "precious"


@pytest.mark.integration
def test_a_backup_that_runs_out_of_room_leaves_no_file(filled, spawn, tmp_path):
    child = spawn("""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))
        SqliteStorage(path).backup(path + ".copy")
    """)
    assert re.search(r"StorageError: Cannot use '.*\.copy'", child.communicate()[1])
    assert names(tmp_path) == ["runs.db"]


def test_a_missing_database_is_not_taken_for_an_empty_one(sqlite, backup, tmp_path):
    for act in (sqlite.verify, sqlite.rebuild, lambda: sqlite.backup(backup)):
        with pytest.raises(StorageError, match="There is no file"):
            act()
    with pytest.raises(StorageError, match=r"There is no file .*backup\.db"):
        sqlite.restore(backup)
    assert names(tmp_path) == []


LOST = {
    "UPDATE entries SET body = x'5b5d' WHERE conversation = 1 AND position = 2": (
        "conversation 'chat': entry 2 does not match its digest"
    ),
    "DELETE FROM entries WHERE conversation = 1 AND position = 2": "'chat': entry 2 is missing",
    "DELETE FROM entries WHERE conversation = 1 AND position > 5": "'chat': entry 6 is missing",
    "DELETE FROM runs WHERE run_id = 'first'": "'first' is in the log and not in the ledger",
    "DELETE FROM payloads WHERE run = 4": "'ready' has lost what was submitted",
    "DELETE FROM conversations WHERE conversation_id = 'held'": "runs has 1 row(s) with no conv",
}


@pytest.mark.parametrize("damage", LOST)
def test_lost_data_is_named_and_a_rebuild_does_not_hide_it(filled, path, damage):
    execute(path, damage)
    problems = filled.verify().problems
    assert LOST[damage] in problems[0]
    audit = filled.rebuild()
    assert (audit.problems, audit.mended) == (problems, [])
    assert filled.verify().problems == problems


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        (b'[{"kind": "unheard_of"}]', "cannot be read"),
        (b'[{"kind": "call_started", "call_id": "x", "idempotent": true}]', "does not follow"),
        (b'[{"kind": "run_ended", "status": "error"}, {"kind": "turn_started"}]', "out of turn"),
    ],
)
def test_records_are_checked_even_where_the_chain_holds(filled, path, body, problem):
    statement = "SELECT key, position, digest FROM conversations WHERE conversation_id = 'held'"
    [(key, *before)] = execute(path, statement)
    tail = Tail(*before).then(body)
    execute(path, "INSERT INTO entries VALUES (?, ?, ?, ?)", key, tail.position, tail.digest, body)
    [found] = filled.verify().problems
    assert f"'held': entry {tail.position}" in found and problem in found


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE runs SET status = 'paused' WHERE run_id = 'first'",
        "UPDATE runs SET status = 'success' WHERE run_id = 'paused'",
        "UPDATE runs SET status = 'waiting' WHERE run_id = 'ready'",
        "UPDATE runs SET status = 'queued' WHERE run_id = 'behind'",
        "UPDATE runs SET first_position = 2, last_position = NULL WHERE first_position > 0",
        "UPDATE conversations SET position = 1 WHERE key = 1",
        "UPDATE loads SET unsettled = 7",
        "DELETE FROM loads",
        "INSERT INTO loads VALUES ('tenant:gone', 1)",
    ],
)
def test_what_derives_from_the_logs_is_rebuilt(filled, path, damage):
    def tables():
        return [
            set(execute(path, f"SELECT * FROM {t}")) for t in ("runs", "conversations", "loads")
        ]

    sound = tables()
    execute(path, damage)
    problems = filled.verify().problems
    audit = filled.rebuild()
    assert problems and (audit.problems, audit.mended) == ([], problems)
    assert tables() == sound


def test_a_rebuild_drops_checkpoints_and_the_next_run_makes_one_from_the_log(sqlite, path):
    for spec in (stepper(40), stepper()):
        answer(sqlite, spec, conversation_id="long")
    execute(path, "UPDATE checkpoints SET body = x'00'")
    sqlite.rebuild()
    assert execute(path, "SELECT * FROM checkpoints") == []
    assert len(answer(sqlite, conversation_id="long").messages) == 86
    assert execute(path, "SELECT length(body) > 1000 FROM checkpoints") == [(1,)]


def spoil_a_page(path):
    [(page,)] = execute(path, "SELECT rootpage FROM sqlite_master WHERE name = 'runs_by_status'")
    with open(path, "r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)


def test_a_damaged_file_fails_verification_and_is_not_rebuilt(filled, path):
    spoil_a_page(path)
    assert "the file is damaged" in filled.verify().problems[0]
    with pytest.raises(StorageError, match="Restore it from a backup"):
        filled.rebuild()


def test_a_restore_holds_unsettled_runs_and_keeps_what_it_replaces(filled, path, backup):
    filled.backup(backup)
    answer(filled, run_id="newer")
    done = filled.restore(backup)
    assert run_ids(done.replaced) == [*run_ids(path), "newer"]
    assert os.stat(done.replaced).st_mode & 0o777 == 0o600
    marks = dict(execute(path, "SELECT run_id, restored_in FROM runs WHERE restored_in > 0"))
    assert marks == dict.fromkeys(["paused", "ready", "behind"], done.generation)
    assert done.unsettled == 3 and filled.verify().problems == []

    decisions = {filled.get_run("paused").pending[0].call_id: Approve()}
    refused = resume_agent(gated(), "paused", storage=filled, decisions=decisions).result.wait()
    assert "restored" in refused.error.message
    handle = resume_agent(gated(), "paused", storage=filled, decisions=decisions, accept_drift=True)
    assert handle.result.wait().status == "success"


def test_a_restore_keeps_the_name_and_the_stop_and_outdoes_a_fast_clock(filled, path, backup):
    filled.backup(backup)
    execute(path, "UPDATE deployment SET name = 'live', generation = 1 << 50, safety_stop = 'why'")
    filled.restore(backup)
    assert execute(path, "SELECT * FROM deployment") == [("live", (1 << 50) + 1, "why")]


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("backup.db", "PRAGMA user_version = 99", "backup.db' has format version 99"),
        ("runs.db", "PRAGMA user_version = 99", "runs.db' has format version 99"),
        ("runs.db", "PRAGMA application_id = 1", "another program's database"),
        ("backup.db", "DELETE FROM entries WHERE position = 2", "entry 2 is missing"),
        ("backup.db", "UPDATE deployment SET name = 'staging'", "deployment 'staging'"),
    ],
)
def test_a_refused_restore_changes_nothing(filled, path, backup, file, change, message):
    execute(path, "UPDATE deployment SET name = 'live'")
    filled.backup(backup)
    execute(path.with_name(file), change)
    before = path.read_bytes()
    with pytest.raises((StorageError, ConfigError), match=message):
        filled.restore(backup)
    assert path.read_bytes() == before and names(path.parent) == ["backup.db", "runs.db"]


def test_an_unknown_stored_version_fails_before_any_change(filled, path, backup):
    execute(path, "PRAGMA user_version = 99")
    before = path.read_bytes()
    for act in (filled.verify, filled.rebuild, lambda: filled.backup(backup)):
        with pytest.raises(StorageError, match="format version 99"):
            act()
    assert path.read_bytes() == before and names(path.parent) == ["runs.db"]


def test_a_restore_gives_up_on_a_locked_database(filled, path, backup):
    filled.backup(backup)
    with contextlib.closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StorageError, match="locked"):
            SqliteStorage(path, busy_timeout=0.01).restore(backup)
    assert execute(path, "SELECT generation FROM deployment") == [(0,)]


@pytest.mark.parametrize(
    "disaster",
    [
        os.unlink,
        spoil_a_page,
        lambda path: os.truncate(path, 0),
        lambda path: os.truncate(path, 20_000),
        lambda path: path.write_bytes(b"junk" * 5000),
        lambda path: execute(path, "DELETE FROM deployment"),
        lambda path: execute(path, "DROP TABLE runs"),
    ],
    ids=["deleted", "bad page", "emptied", "cut short", "overwritten", "no row", "no table"],
)
def test_a_restore_replaces_a_lost_or_damaged_file(filled, path, backup, disaster):
    filled.backup(backup)
    disaster(path)
    had_file = path.exists()
    assert bool(filled.restore(backup).replaced) == had_file
    assert path.stat().st_mode & 0o777 == 0o600
    assert answer(filled, conversation_id="chat").status == "success"
    assert filled.verify().problems == []


@pytest.mark.integration
def test_a_file_beyond_reading_is_not_replaced_under_a_process(filled, path, backup, spawn):
    filled.backup(backup)
    child = spawn("print(len((storage := SqliteStorage(path)).list_runs().runs)); input()")
    assert child.stdout.readline() == "5\n"
    path.unlink()
    with pytest.raises(StorageError, match="Stop that process"):
        filled.restore(backup)


WORKER = """
    import anyio
    from drover_effect import Batch, Entry, Submission

    async def work(ledger, store):
        await ledger.join(None)
        await ledger.admit(Submission("claimed", "claimed", "agent", b"work"))
        [held] = await ledger.claim_next(1)
        await ledger.admit(Submission("ready", "ready", "agent", b"work"))
        print("holding")
        input()
        for write in (
            store.append(held.claim, Batch.of(held.tail, b"[]")),
            ledger.claim_next(1),
            ledger.admit(Submission("late", "late", "agent", b"work")),
            ledger.request("ready", "abort"),
            store.save_checkpoint("claimed", Entry(held.tail, b"")),
        ):
            try:
                print(await write)
            except StorageError as error:
                print(type(error).__name__)
        print(await ledger.renew([held.claim]) == [held.claim])

    ports = SqliteStorage(path).ports
    anyio.run(work, ports.ledger, ports.store)
"""


def test_a_worker_from_before_a_restore_cannot_write(sqlite, path, backup, spawn):
    worker = spawn(WORKER)
    assert worker.stdout.readline() == "holding\n"
    sqlite.backup(backup)  # It has the worker's token, and the very tail that the worker knows.
    sqlite.restore(backup)
    said = worker.communicate("\n")[0].split()
    assert said == ["StorageError", *["StaleGenerationError"] * 4, "True"]
    assert [run.status for run in sqlite.list_runs().runs] == ["queued", "queued"]
    assert execute(path, "SELECT * FROM entries") == []


@pytest.mark.integration
def test_no_commit_that_races_a_restore_is_lost(filled, backup, spawn):
    filled.backup(backup)
    child = spawn("""
        import anyio, itertools
        from drover_effect import StaleGenerationError, Submission
        async def admit(ledger):
            await ledger.join(None)
            for n in itertools.count():
                await ledger.admit(Submission(f"r{n}", "c", "agent", b"work"))
                print(f"r{n}")
                await anyio.sleep(0.002)
        anyio.run(admit, SqliteStorage(path).ports.ledger)
    """)
    confirmed = child.stdout.readline()
    done = filled.restore(backup)
    confirmed += child.stdout.read()
    assert "StaleGenerationError" in child.stderr.read()
    assert run_ids(done.replaced)[5:] == confirmed.split()


@pytest.mark.integration
def test_the_commands_name_each_problem_and_fail(filled, path):
    execute(path, "UPDATE runs SET status = 'error' WHERE run_id = 'first'")
    problem = "conversation 'chat': run 'first' is 'error' in the ledger, and 'success' by the log"
    done = drover("verify", "--db", path)
    assert (done.returncode, done.stdout) == (1, f"{problem}\n")
    assert done.stderr == f"drover: {str(path)!r} has 1 problem(s).\n"
    done = drover("rebuild", "--db", path)
    assert done.returncode == 0 and done.stdout.startswith(f"Mended: {problem}\n")


def test_restore_drill(path, backup):
    folder = path.parent
    with host(path, folder) as (old, http):
        settled = submit(http, "settled", "hello")
        assert at_rest(http, settled)["status"] == "success"
        paying = submit(http, "paying", "pay later")
        while not Path(folder, "reached").exists():
            time.sleep(0.01)
        assert drover("backup", "--db", path, backup).returncode == 0
        Path(folder, "go").touch()
        newer = submit(http, "newer", "hello")
        assert at_rest(http, paying)["status"] == at_rest(http, newer)["status"] == "success"

        restored = drover("restore", "--db", path, backup)
        assert restored.returncode == 0 and "1 unsettled run(s)" in restored.stdout
        assert old.wait(60) != 0 and "restored" in old.stderr.read()

    with host(path, folder) as (_, http):
        assert at_rest(http, settled)["status"] == "success"
        assert http.get(newer).status_code == 404
        held = at_rest(http, paying)
        assert held["status"] == "paused" and "restored" in held["error"]["message"]
        assert Path(folder, "payments").read_text() == "paid\n"

        # What the log lacks is in the replaced file. Accepting knowingly does it again.
        [replaced] = folder.glob("runs.db.before-*")
        assert execute(replaced, "SELECT status FROM runs") == [("success",)] * 3
        http.post(f"{paying}/resume", json={"accept_drift": True}).raise_for_status()
        assert at_rest(http, paying)["status"] == "success"
        assert Path(folder, "payments").read_text() == "paid\n" * 2
        assert drover("verify", "--db", path).returncode == 0
