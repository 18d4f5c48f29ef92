"""Writes that fail, connections that break, and a server that goes away."""

import contextlib
import logging
import socket
import sys
import threading
from pathlib import Path

import anyio
import psycopg
import pytest
from postgres_servers import query

from drover import AgentSpec, PostgresStorage, StorageError, run_agent
from drover.storage.postgres.link import Link
from drover.storage.sql.database import Confined
from drover.testing import ScriptedModel, call
from drover.testing.conformance.attempts import admitted, claimed, started
from drover.testing.conformance.checks import together
from drover_effect import StoredState, Submission

sys.path.append(str(Path(__file__).parents[1] / "durable"))
from fault_sweep import LONG_SCENARIOS, SCENARIOS, sweep

SECRET = b"What a customer said."
OTHERS = "FROM pg_stat_activity WHERE datname = current_database() AND pid != pg_backend_pid()"


@pytest.mark.parametrize("name", SCENARIOS | LONG_SCENARIOS)
def test_a_fault_at_any_write_recovers_to_the_same_result(name, url, caplog):
    caplog.set_level(logging.CRITICAL, "drover")
    assert anyio.run(sweep, lambda: PostgresStorage(url), name, 0) >= 8


class Wire:
    """A relay to the server. `fault` strikes the next commit that has changed something."""

    def __init__(self, port):
        self.fault, self.held = None, None
        self._port, self._sockets = port, [socket.create_server(("127.0.0.1", 0))]
        self.port = self._sockets[0].getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._sockets[0].accept()
                server = socket.create_connection(("127.0.0.1", self._port))
                self._sockets += [client, server]
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if self.fault and b"INSERT INTO receipts" in data:
                    fault, self.fault = self.fault, None
                    if fault != "silence":
                        source.shutdown(socket.SHUT_RDWR)
                    if fault == "delayed":
                        self.held = target, data
                        return
                    if fault == "answer lost":
                        target.sendall(data)
                    break
                target.sendall(data)
            else:
                fault = None
            if fault != "silence":
                target.shutdown(socket.SHUT_WR)

    def close(self):
        for each in self._sockets:
            with each, contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def wire(cluster, url):
    with contextlib.closing(Wire(cluster.port)) as wire:
        wire.url = url.replace(f":{cluster.port}/", f":{wire.port}/") + "?sslmode=disable"
        yield wire


@pytest.mark.parametrize("fault", ["commit lost", "answer lost", "silence"])
def test_a_write_whose_commit_is_cut_off_happens_once_and_says_so(fault, wire):
    async def main(ports):
        await admitted(ports)
        wire.fault = fault
        attempt = await claimed(ports)  # Repeated blindly, this would find nothing to claim.
        wire.fault = fault
        assert await ports.states.swap("new", StoredState(), StoredState("a", 1, b"1"))
        assert wire.fault is None
        await attempt.append("success")
        await attempt.expect_stored("success")
        assert (await ports.ledger.snapshot("run")).epoch == 1

    timeout = 1 if fault == "silence" else 30
    with PostgresStorage(wire.url, lease=1.5, timeout=timeout) as storage:
        anyio.run(main, storage.ports)


def test_a_commit_that_arrives_after_it_was_given_up_has_no_effect(wire, url):
    with PostgresStorage(wire.url) as storage:
        anyio.run(admitted, storage.ports)
        wire.fault = "delayed"
        assert anyio.run(storage.ports.ledger.claim_next, 1) == []  # The first try has the lock.
        server, commit = wire.held
        server.sendall(commit)
        query(url, "SELECT FROM drover.conversations FOR UPDATE")  # Waits for that to end.
        anyio.run(claimed, storage.ports)


def test_receipts_do_not_pile_up(url):
    async def main(ports):
        attempt = await started(ports)
        for _ in range(20):
            await attempt.append()

    with PostgresStorage(url) as storage:
        anyio.run(main, storage.ports)
    assert query(url, "SELECT count(*) FROM drover.receipts") == [(1,)]


@pytest.mark.parametrize("upset", ["dropped", "restart", "crash", "bouncer", "behind bouncer"])
def test_runs_ride_out(upset, request, cluster, url):
    bouncer = request.getfixturevalue("bouncer") if "bouncer" in upset else None
    paid, under_way, over = [], threading.Event(), threading.Event()

    async def pay(n: int, run: str):
        paid.append((run, n))
        if n == 2:
            under_way.set()

    def reply(request):
        turn, run = len(request.messages) // 2, request.messages[0].content
        return "Done." if over.is_set() or turn == 45 else call("pay", n=turn, run=run)

    spec = AgentSpec(id="a", model=ScriptedModel(reply), tools=[pay])
    with PostgresStorage(bouncer.before(url) if bouncer else url) as storage:
        handles = [run_agent(spec, str(n), storage=storage) for n in range(20)]
        assert under_way.wait(60)
        if upset == "dropped":
            for _ in range(10):
                query(url, f"SELECT pg_terminate_backend(pid) {OTHERS}")
        else:
            (bouncer if upset == "bouncer" else cluster).restart(crash=upset != "restart")
        over.set()
        results = [handle.result.wait() for handle in handles]
        assert [(result.error, result.output) for result in results] == [(None, "Done.")] * 20
        assert len(paid) == len(set(paid)) == sum(result.turns - 1 for result in results)
        assert storage.verify().problems == []


def test_a_server_that_stays_away_is_an_error_until_it_is_back(cluster, url):
    spec = AgentSpec(id="a", model=ScriptedModel(lambda _: "Done."))
    with PostgresStorage(url, timeout=0.3) as storage:
        storage.list_runs()
        cluster.stop()
        error = run_agent(spec, "Go.", storage=storage).result.wait().error
        assert error.tag == "StorageError" and "refused" in error.message
        cluster.start()
        assert run_agent(spec, "Go.", storage=storage).result.wait().output == "Done."


def test_tables_that_vanish_are_not_made_again(url):
    with PostgresStorage(url) as storage:
        storage.list_runs()
        query(url, "DROP SCHEMA drover CASCADE")
        with pytest.raises(StorageError, match="was dropped"):
            storage.list_runs()
        query(url, f"SELECT pg_terminate_backend(pid, 10000) {OTHERS}")
        with pytest.raises(StorageError, match="no drover tables"):
            storage.list_runs()


def test_one_writers_failure_costs_the_others_in_its_transaction_nothing(url):
    def insert(name, then=None):
        async def operation(sql):
            await sql.all("INSERT INTO loads VALUES (?, 1)", name)
            if isinstance(then, Exception):
                raise then
            return await sql.all(then or "SELECT 1")

        return storage.ports.store._database.write(Confined(operation, [name]))

    async def main():
        no = StorageError("No.")
        return await together(insert("a"), insert("b", no), insert("c", "SELECT 1/0"), insert("d"))

    with PostgresStorage(url) as storage:
        a, b, c, d = anyio.run(main)
    assert (a, d, str(b)) == ([(1,)], [(1,)], "No.") and "division by zero" in str(c)
    assert query(url, "SELECT scope FROM drover.loads ORDER BY 1") == [("a",), ("d",)]


def test_a_claimer_passes_over_a_conversation_that_is_locked(url):
    with PostgresStorage(url) as storage, psycopg.connect(url) as other:
        for name in "ab":
            anyio.run(admitted, storage.ports, name, name)
        other.execute("SELECT FROM drover.conversations WHERE conversation_id = 'a' FOR UPDATE")
        anyio.run(claimed, storage.ports, "b")
        other.rollback()
        anyio.run(claimed, storage.ports, "a")


def submit_secret(storage):
    anyio.run(storage.ports.ledger.admit, Submission("run", "chat", "a", SECRET, None))


@pytest.mark.parametrize("table", ["runs", "payloads", "receipts"])
def test_a_lock_that_is_never_given_up_is_an_error_that_logs_no_text(table, cluster, url):
    with PostgresStorage(url, timeout=1) as storage, psycopg.connect(url) as other:
        storage.list_runs()
        other.execute(f"LOCK drover.{table} IN SHARE MODE")
        with pytest.raises(StorageError, match="kept it locked"):
            submit_secret(storage)
    assert "lock timeout" in cluster.log.read_text()
    assert SECRET.hex() not in cluster.log.read_text()


def test_a_wait_for_the_quota_counts_has_no_limit_and_leaves_the_others_theirs(url):
    async def wait(sql):
        await sql.lock("loads")
        return await sql.all("SELECT current_setting('lock_timeout')")

    with PostgresStorage(url, timeout=4) as storage, psycopg.connect(url) as other:
        storage.list_runs()
        key = Link.lock_key(storage, "lock", "loads")
        other.execute(f"SELECT pg_advisory_xact_lock({key})")
        threading.Timer(4.5, other.rollback).start()
        assert anyio.run(storage.ports.store._database.write, wait) == [("4s",)]


def test_the_documented_setting_keeps_text_out_of_the_log_whatever_fails(cluster, url):
    role = f"ROLE drover IN DATABASE {url.rpartition('/')[2]}"
    query(url, f"ALTER {role} SET log_min_error_statement = panic")
    with PostgresStorage(url) as storage:
        storage.list_runs()
        query(url, "ALTER TABLE drover.receipts ADD CHECK (FALSE)")
        with pytest.raises(StorageError, match="check constraint"):
            submit_secret(storage)
    assert SECRET.hex() not in cluster.log.read_text()
