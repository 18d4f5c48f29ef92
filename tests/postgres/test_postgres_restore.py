"""The runbook's steps, with the real `pg_dump`, `pg_restore` and `drover` commands."""

import subprocess
import time

import pytest
from drills import TOKEN, at_rest, drover, host, submit
from postgres_servers import Archiving, Cluster, Recovered, Standby, program, query

from drover import AgentSpec, PostgresStorage, run_agent
from drover.testing import ScriptedModel

GENERATION = "SELECT generation FROM drover.deployment"


def name_of(url):
    return url.rpartition("/")[2]


def dump(url, to):
    flags = ["--format=custom", "--schema=drover", f"--file={to}"]
    subprocess.run([program("pg_dump"), *flags, url], check=True)


def load(dumped, url):
    flags = ["--single-transaction", "--no-owner", f"--dbname={url}"]
    subprocess.run([program("pg_restore"), *flags, dumped], check=True)


def put_in_place(cluster, restored, url):
    """Gives the URL of the database that was replaced."""
    name = name_of(url)
    for statement in (
        f"ALTER DATABASE {name} ALLOW_CONNECTIONS false",
        f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'",
        f"ALTER DATABASE {name} RENAME TO {name}_before",
        f"ALTER DATABASE {name_of(restored)} RENAME TO {name}",
        f"ALTER DATABASE {name}_before ALLOW_CONNECTIONS true",
    ):
        query(cluster.url(), statement)
    return f"{url}_before"


def greet(storage):
    spec = AgentSpec(id="greeter", model=ScriptedModel(lambda _: "Hello."))
    return run_agent(spec, "Hi.", storage=storage, conversation_id="chat").result.wait()


def fill(url):
    with PostgresStorage(url) as storage:
        greet(storage).unwrap()


def expect_refusal_until_restored(url):
    with PostgresStorage(url) as storage:
        assert "`drover restore`" in greet(storage).error.message
        assert storage.list_runs().runs and storage.rebuild().problems == []
        storage.begin_generation()
        greet(storage).unwrap()


def test_restore_drill(cluster, url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DROVER_API_TOKEN", TOKEN)
    dumped, payments = tmp_path / "runs.dump", tmp_path / "payments"
    with host(url, tmp_path) as (old, http):
        settled = submit(http, "settled", "hello")
        assert at_rest(http, settled)["status"] == "success"
        paying = submit(http, "paying", "pay later")
        while not (tmp_path / "reached").exists():
            time.sleep(0.01)
        dump(url, dumped)
        (tmp_path / "go").touch()
        newer = submit(http, "newer", "hello")
        assert at_rest(http, paying)["status"] == at_rest(http, newer)["status"] == "success"

        load(dumped, restored := cluster.new_database())
        early = drover("serve", "agents:spec", "--db", restored, "--port", "0")
        assert early.returncode == 1 and "`drover restore`" in early.stderr
        begun = drover("restore", "--db", restored)
        assert begun.returncode == 0 and "1 unsettled run(s)" in begun.stdout
        replaced = put_in_place(cluster, restored, url)
        assert old.wait(60) != 0 and "restored" in old.stderr.read()

    with host(url, tmp_path) as (_, http):
        assert at_rest(http, settled)["status"] == "success"
        assert http.get(newer).status_code == 404
        held = at_rest(http, paying)
        assert held["status"] == "paused" and "restored" in held["error"]["message"]
        assert payments.read_text() == "paid\n"

        # What the log lacks is in the replaced database. Accepting knowingly does it again.
        assert query(replaced, "SELECT status FROM drover.runs") == [("success",)] * 3
        http.post(f"{paying}/resume", json={"accept_drift": True}).raise_for_status()
        assert at_rest(http, paying)["status"] == "success"
        assert payments.read_text() == "paid\n" * 2
        assert at_rest(http, submit(http, "after", "hello"))["status"] == "success"
        assert drover("verify", "--db", url).returncode == 0


def test_recovery_to_a_point_in_time_holds_what_was_unsettled_then(tmp_path):
    with Archiving() as cluster:
        url = cluster.new_database()
        cluster.back_up()
        with host(url, tmp_path) as (_, http):
            paying = submit(http, "paying", "pay later")
            while not (tmp_path / "reached").exists():
                time.sleep(0.01)
            [(moment,)] = query(url, "SELECT clock_timestamp()::text")
            (tmp_path / "go").touch()
            assert at_rest(http, paying)["status"] == "success"
        cluster.stop()  # This archives the last segment.

        with Recovered(cluster, moment) as recovered:
            url = recovered.url(name_of(url))
            with PostgresStorage(url) as storage:
                assert "`drover restore`" in greet(storage).error.message
            assert "1 unsettled run(s)" in drover("restore", "--db", url).stdout
            with host(url, tmp_path) as (_, http):
                assert "restored" in at_rest(http, paying)["error"]["message"]
    assert (tmp_path / "payments").read_text() == "paid\n"


def test_a_copy_is_noticed_even_where_its_oids_are_the_same(cluster, url, tmp_path):
    fill(url)
    expect_refusal_until_restored(cluster.new_database(f"TEMPLATE {name_of(url)}"))
    dump(url, dumped := tmp_path / "runs.dump")
    oids = []
    for _ in range(2):
        with Cluster() as new:
            load(dumped, url := new.new_database())
            expect_refusal_until_restored(url)
            oids += query(url, "SELECT database_oid, table_oid FROM drover.origin")
            dump(url, dumped)
    assert oids[0] == oids[1]


def test_a_restore_under_open_connections_is_noticed(url, tmp_path):
    with PostgresStorage(url) as storage:
        greet(storage).unwrap()
        dump(url, dumped := tmp_path / "runs.dump")
        query(url, "DROP SCHEMA drover CASCADE")
        load(dumped, url)
        assert "`drover restore`" in greet(storage).error.message


def test_neither_a_vacuum_nor_a_failover_is_taken_for_a_restore():
    with Archiving() as primary:
        fill(url := primary.new_database())
        query(url, "VACUUM (FULL, FREEZE)")
        primary.back_up()
        with Standby(primary) as standby, PostgresStorage(standby.url(name_of(url))) as storage:
            assert len(storage.list_runs().runs) == 1
            assert "Use the primary" in greet(storage).error.message
            query(standby.url(), "SELECT pg_promote()")
            greet(storage).unwrap()


def test_rebuild_mends_what_verify_finds_and_neither_shows_the_password(cluster, url):
    fill(url)
    query(url, "UPDATE drover.runs SET status = 'error'")
    found, mended, sound = (drover(verb, "--db", url) for verb in ("verify", "rebuild", "verify"))
    assert found.returncode == 1 and "'chat'" in found.stdout
    assert mended.returncode == 0 and "Mended" in mended.stdout
    assert sound.returncode == 0 and "1 conversation(s)" in sound.stdout
    assert not any(cluster.password in done.stdout + done.stderr for done in (found, mended, sound))


def test_damaged_data_does_not_become_a_generation(url):
    fill(url)
    query(url, "DELETE FROM drover.entries WHERE position = 1")
    refused = drover("restore", "--db", url)
    assert refused.returncode == 1 and "'chat'" in refused.stdout
    assert query(url, GENERATION) == [(0,)]


@pytest.mark.parametrize("verb", [["verify"], ["rebuild"], ["restore"], ["safety-stop", "Why"]])
def test_an_empty_database_is_not_taken_for_a_sound_one(url, verb):
    refused = drover(*verb, "--db", url)
    assert refused.returncode == 1 and "Traceback" not in refused.stderr
    assert not query(url, "SELECT 1 FROM pg_namespace WHERE nspname = 'drover'")


@pytest.mark.parametrize(("verb", "program"), [("backup", "pg_dump"), ("restore", "pg_restore")])
def test_a_file_is_left_to_the_programs_of_postgresql(url, tmp_path, verb, program):
    fill(url)
    refused = drover(verb, "--db", url, tmp_path / "runs.dump")
    assert refused.returncode == 1 and program in refused.stderr
    assert query(url, GENERATION) == [(0,)]


def test_a_safety_stop_reaches_the_hosts_of_its_schema(url, tmp_path, monkeypatch):
    fill(url)
    monkeypatch.setenv("DROVER_DB_SCHEMA", "shop")
    with host(url, tmp_path) as (_, http):
        assert http.get("/readyz").json()["class"] == "DP"
        assert drover("safety-stop", "It pays twice", "--db", url).returncode == 0
        assert http.get("/readyz").json()["roles"]["worker"] == "There is a safety stop."
        assert query(url, "SELECT safety_stop FROM drover.deployment") == [(None,)]
        waiting = submit(http, "waiting", "hello")
        assert drover("safety-stop", "--lift", "--db", url).returncode == 0
        assert at_rest(http, waiting)["status"] == "success"
