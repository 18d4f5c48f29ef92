"""`/livez`, `/readyz`, `/metrics` and `/openapi.json`."""

import contextlib
import sqlite3

import anyio
from assembled import ended, host_on, run, started, submit, until, watched
from prometheus_client.parser import text_string_to_metric_families

import drover.host.health
from drover import MemoryStorage, StorageError, limit_concurrency
from drover.api.openapi import document
from drover.host import Caller

NOBODY = {"Authorization": ""}


async def status(client, path):
    return (await client.get(path, headers=NOBODY)).status_code


async def samples(client):
    families = text_string_to_metric_families((await client.get("/metrics")).text)
    return {
        (sample.name.removeprefix("drover_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def test_readiness_is_by_role_and_is_not_liveness():
    async def main():
        storage = MemoryStorage()
        async with (
            started(host_on(storage)) as both,
            started(host_on(storage, roles="api")) as api,
        ):
            assert await status(both, "/readyz") == 200
            await storage.ports.ledger.set_safety_stop("A secret reason.")
            answer = await both.get("/readyz")
            assert answer.status_code == 503 and "secret" not in answer.text
            assert answer.json()["roles"]["worker"] == "There is a safety stop."
            assert await status(both, "/readyz?role=api") == await status(api, "/readyz") == 200
            assert await status(both, "/livez") == 200
            assert await status(api, "/readyz?role=worker") == 400
            await storage.ports.ledger.set_safety_stop(None)
            assert await status(both, "/readyz") == 200

    run(main)


def test_a_standby_scheduler_is_ready(tmp_path):
    async def main():
        async with (
            started(host_on(None, db=tmp_path / "runs.db")) as first,
            started(host_on(None, db=tmp_path / "runs.db")) as second,
        ):
            answers = [(await client.get("/readyz")).json() for client in (first, second)]
        assert [(a["ready"], a["scheduler"]) for a in answers] == [
            (True, "active"),
            (True, "standby"),
        ]

    run(main)


def test_a_storage_that_cannot_be_written_fails_readiness_until_it_can():
    broken = set()

    def watch(name):
        if name in broken:
            raise StorageError("Cannot use '/private/runs.db'.")

    async def main():
        async with started(host_on(watched(watch), roles="api")) as client:
            broken.update(("tally", "admit"))
            answer = await client.get("/readyz")
            assert answer.status_code == 503 and "private" not in answer.text
            assert await status(client, "/livez") == 200
            assert (await submit(client)).status_code == 503
            assert (await samples(client))["storage_write_failures_total", "admit"] == 1
            broken.clear()
            assert await status(client, "/readyz") == 200

    run(main)


def by_header(request):
    tenant, _, role = request.headers.get("Who", "").partition("/")
    return Caller(tenant, "someone", role) if tenant else None


def test_the_metrics_follow_the_work(monkeypatch):
    monkeypatch.setattr("drover.models.concurrency_limits._gates", {})
    limit_concurrency("google", 7)
    tenant = 'a "quoted" \\ name'

    async def main():
        working, may_finish = anyio.Event(), anyio.Event()

        async def work() -> str:
            working.set()
            await may_finish.wait()
            return "done"

        async def has_counted():
            return (await samples(client)).get(("attempts_total", "", "success")) == 2

        host = host_on(MemoryStorage(), work, authenticate=by_header, workers=1)
        async with started(host) as client:
            operator = client.headers.copy()
            client.headers = {"Who": f"{tenant}/user"}
            await submit(client, "a")
            last = await submit(client, "b")
            client.headers = operator
            await working.wait()
            busy = await samples(client)
            may_finish.set()
            await ended(client, last)
            await until(has_counted)
            idle = await samples(client)

        assert busy["unsettled",] == busy["tenant_unsettled", tenant] == 2
        assert busy["active_attempts",] == busy["workers",] == busy["scheduler_active",] == 1
        assert busy["obligation_age_seconds",] >= busy["runnable_age_seconds",] > 0
        assert busy["storage_write_seconds_count", "admit"] == 2
        assert busy["provider_requests_limit", "google"] == 7
        assert idle["unsettled",] == idle["obligation_age_seconds",] == idle["subscribers",] == 0

    run(main)


def test_the_metrics_are_only_for_an_operator_of_every_tenant():
    async def main():
        async with started(host_on(MemoryStorage(), authenticate=by_header)) as client:
            assert await status(client, "/metrics") == 401
            for who in ("acme/user", "acme/operator"):
                answer = await client.get("/metrics", headers={**NOBODY, "Who": who})
                assert answer.status_code == 403

    run(main)


def test_the_openapi_document_is_served():
    async def main():
        async with started(host_on(MemoryStorage())) as client:
            assert (await client.get("/openapi.json")).json() == document()

    run(main)


def test_readiness_answers_while_a_write_waits_for_a_lock(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(drover.host.health, "_STORAGE_SECONDS", 0.05)
    http = serve(settings={"roles": "api"}).http()
    with contextlib.closing(sqlite3.connect(tmp_path / "runs.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert http.get("/readyz", timeout=8).status_code == 503  # The write waits for 10 s.
    monkeypatch.undo()
    assert http.get("/readyz").status_code == 200


def test_an_outage_is_logged_once_and_not_for_each_request(caplog):
    causes = []

    def watch(_):
        if causes:
            raise StorageError(causes[-1])

    async def main():
        async with started(host_on(watched(watch), roles="api")) as client:
            for cause in ("The server is away.", "The server is full."):
                causes.append(cause)
                for path in ["/v1/runs", "/readyz"] * 5:
                    assert (await client.get(path)).status_code == 503
                assert caplog.text.count(cause) == 2
            causes.clear()

    run(main)
