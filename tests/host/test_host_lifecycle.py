"""Start-up, shutdown, failure and the reconciler."""

import contextlib
import logging
import re
import sqlite3
import threading
from collections.abc import AsyncIterator

import anyio
import pytest
from assembled import client_of, ended, host_on, run, started, submit, until, watched

from drover import (
    ConfigError,
    Layer,
    MemoryStorage,
    Service,
    SqliteStorage,
    Stack,
    StorageError,
)


class Diary(logging.Handler, list):
    """The host's numbered gates and steps, among whatever else a test notes."""

    __hash__ = object.__hash__

    def emit(self, record):
        if numbered := re.match(r"(Start-up|Shutdown) \d+", record.getMessage()):
            self.append(numbered[0])

    def has_in_order(self, *expected):
        rest = iter(self)
        return all(item in rest for item in expected)


@pytest.fixture
def diary(caplog):
    caplog.set_level(logging.INFO, "drover.host")
    logging.getLogger("drover.host").addHandler(diary := Diary())
    yield diary
    logging.getLogger("drover.host").removeHandler(diary)


class Pool:
    pass


def pool_noting(note):
    async def pool() -> AsyncIterator[Pool]:
        note("opened")
        yield Pool()
        note("closed")

    return Stack.of(Layer.of(pool))


def test_the_gates_and_the_steps_come_in_order(diary, monkeypatch, on_loop):
    class Telemetry:
        def force_flush(self, timeout):
            diary.append("flushed")

    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", Telemetry)

    async def main():
        host = host_on(watched(diary.append), services=pool_noting(diary.append))
        async with host.lifespan():
            diary.append("serving")

    on_loop(main)
    gates = [f"Start-up {n}" for n in range(1, 11)]
    steps = [f"Shutdown {n}" for n in range(1, 10)]
    assert [entry for entry in diary if entry[0] == "S"] == gates + steps
    assert diary.has_in_order(
        *("Start-up 2", "opened", "Start-up 3", "tail", "Start-up 4", "backlog", "Start-up 6"),
        *("join", "Start-up 7", "lead", "recover", "Start-up 9", "serving", "Shutdown 2"),
        *("resign", "Shutdown 7", "closed", "Shutdown 8", "flushed", "Shutdown 9"),
    )


def test_shutdown_stops_admission_before_it_drains(diary):
    async def main():
        working, may_finish, leave = anyio.Event(), anyio.Event(), anyio.Event()
        storage, sent = MemoryStorage(), []

        async def send() -> str:
            sent.append(1)
            working.set()
            await may_finish.wait()
            return "sent"

        async def serve(*, task_status):
            async with host.lifespan():
                task_status.started()
                await leave.wait()

        async def is_draining():
            return "Shutdown 4" in diary

        host = host_on(storage, send)
        async with anyio.create_task_group() as tasks, client_of(host.app) as client:
            await tasks.start(serve)
            accepted = await submit(client)
            await working.wait()
            leave.set()
            await until(is_draining)
            refused = await submit(client, "other")
            assert (refused.status_code, "shutting down" in refused.text) == (503, True)
            assert (await client.get("/readyz")).status_code == 503
            assert (await client.get("/livez")).status_code == 200
            assert "Shutdown 5" not in diary
            may_finish.set()
        assert (await storage.aio.get_run(accepted.json()["run_id"])).status == "queued"

        async with started(host) as client:  # The same host starts again.
            assert (await ended(client, accepted))["output"] == "sent"
        assert sent == [1]

    run(main)


def test_a_tool_that_outlasts_the_drain_is_cut_off_and_never_repeated():
    async def main():
        working, sent = anyio.Event(), []

        async def send() -> str:
            sent.append(1)
            working.set()
            await anyio.sleep_forever()

        host = host_on(MemoryStorage(), send, drain_seconds=0.01)
        async with started(host) as client:
            accepted = await submit(client)
            await working.wait()
        async with started(host) as client:
            paused = await ended(client, accepted)
        assert ([call["kind"] for call in paused["pending"]], sent) == (["unknown_outcome"], [1])

    run(main)


def test_services_are_opened_once_for_every_run():
    notes, pools = [], set()

    def use(pool: Service[Pool]) -> str:
        pools.add(pool)
        return "used"

    async def main():
        host = host_on(MemoryStorage(), use, services=pool_noting(notes.append))
        async with started(host) as client:
            for conversation in "ab":
                assert (await ended(client, await submit(client, conversation)))["output"] == "used"
            assert notes == ["opened"]

    run(main)
    assert (notes, len(pools)) == (["opened", "closed"], 1)


def test_an_unknown_stored_version_fails_before_any_change(tmp_path, diary):
    path = tmp_path / "runs.db"

    async def main():
        async with started(host_on(None, db=path)) as client:
            await ended(client, await submit(client))
        with contextlib.closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA user_version = 999")
        before = path.read_bytes()
        diary.clear()
        with pytest.raises(StorageError, match="format version 999"):
            async with host_on(None, db=path, deployment_name="new").lifespan():
                pytest.fail("It started.")
        assert (path.read_bytes(), "Start-up 6" in diary) == (before, False)

    run(main)


def test_a_host_of_another_deployment_is_refused_and_releases_what_it_opened():
    async def main():
        storage, notes = MemoryStorage(), []
        async with host_on(storage, deployment_name="prod").lifespan():
            pass
        host = host_on(storage, deployment_name="staging", services=pool_noting(notes.append))
        with pytest.raises(ConfigError, match="belongs to the deployment 'prod'"):
            async with host.lifespan():
                pytest.fail("It started.")
        assert notes == ["opened", "closed"]

    run(main)


def test_a_failed_root_task_fails_liveness_and_is_raised():
    faults = []

    def watch(name):
        if faults and name == "recover":
            raise faults[0]

    async def main():
        async def is_dead():
            return (await client.get("/livez")).status_code == 503

        with pytest.raises(ZeroDivisionError):
            async with started(host_on(watched(watch), reconcile_seconds=0.01)) as client:
                faults.append(ZeroDivisionError())
                await until(is_dead)
                assert (await submit(client)).status_code == 503

    run(main)


def test_the_reconciler_outlives_a_storage_fault_and_applies_retention(caplog):
    faults = [StorageError("The disk is busy.")]

    def watch(name):
        if faults and name == "expire":
            raise faults.pop()

    async def main():
        async def is_gone():
            return (await client.get(f"/v1/runs/{run_id}")).status_code == 404

        host = host_on(watched(watch), reconcile_seconds=0.01, retention_days=0.05 / 86_400)
        async with started(host) as client:
            run_id = (await submit(client)).json()["run_id"]
            await until(is_gone)

    run(main)
    assert "The disk is busy." in caplog.text


def test_roles_work_apart_on_one_database(tmp_path):
    async def main():
        path = tmp_path / "runs.db"
        async with started(host_on(None, db=path, roles="api")) as api:
            accepted = await submit(api)
            assert (await api.get(f"/v1/runs/{accepted.json()['run_id']}")).json()[
                "status"
            ] == "queued"
            with SqliteStorage(path) as storage:
                async with started(host_on(storage, roles="worker")) as worker:
                    assert (await submit(worker)).status_code == 404
                    assert (await ended(api, accepted))["output"] == "hello"

    run(main)


def test_a_stuck_exporter_does_not_hold_up_the_exit(monkeypatch):
    released = threading.Event()

    class Stuck:
        def force_flush(self, timeout):
            released.wait()

    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", Stuck)
    monkeypatch.setattr("drover.host.flushing._SECONDS", 0.01)

    async def main():
        async with started(host_on(MemoryStorage())) as client:
            assert (await client.get("/readyz")).status_code == 200

    try:
        run(main)
    finally:
        released.set()
