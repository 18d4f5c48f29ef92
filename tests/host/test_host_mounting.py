"""The host inside a user's FastAPI app."""

import os
import re
import signal

import pytest
from assembled import client_of, ended, eventually, host_on, outdate_hosts_of, process, run, submit
from fastapi import FastAPI

from drover import ConfigError, MemoryStorage

APP = """
import os, anyio
from fastapi import FastAPI
from drover import AgentSpec
from drover.host import Host, HostSettings
from drover.testing import ScriptedModel

async def reply(request):
    if request.messages[-1].content == "hang":
        await anyio.sleep_forever()
    return str(os.getpid())

spec = AgentSpec(id="agent", model=ScriptedModel(reply))
host = Host({"agent": spec}, settings=HostSettings(db="runs.db", reconcile_seconds=0.05))
app = FastAPI(lifespan=host.lifespan)
app.mount("/agents", host.app)

@app.middleware("http")
async def sign(request, proceed):
    response = await proceed(request)
    response.headers["Pid"] = str(os.getpid())
    return response
"""


def test_it_works_mounted_with_its_lifespan():
    host = host_on(MemoryStorage())
    app = FastAPI(lifespan=host.lifespan)
    app.mount("/agents", host.app)

    async def main():
        async with app.router.lifespan_context(app), client_of(app, "/agents") as client:
            assert (await ended(client, await submit(client)))["output"] == "hello"
            with pytest.raises(ConfigError, match="running already"):
                await host.lifespan().__aenter__()
            assert (await client.get("/readyz")).status_code == 200

    run(main)


def test_without_its_lifespan_admission_is_a_503_that_says_so():
    app = FastAPI()
    app.mount("/agents", host_on(MemoryStorage()).app)

    async def main():
        async with app.router.lifespan_context(app), client_of(app, "/agents") as client:
            for answer in (await submit(client), await client.get("/readyz")):
                assert answer.status_code == 503
                assert "lifespan=host.lifespan" in answer.text

    run(main)


@pytest.fixture
def uvicorn(tmp_path):
    (tmp_path / "shop.py").write_text(APP)
    return lambda *flags: process(
        tmp_path, "uvicorn", "shop:app", "--port", "0", *flags, announces="running on"
    )


def answers(client, texts):
    def output(run_id):
        return client.get(f"/v1/runs/{run_id}").json()["output"]

    run_ids = [submit(client, text, text).json()["run_id"] for text in texts]
    return {eventually(lambda run_id=run_id: output(run_id)) for run_id in run_ids}


@pytest.mark.integration
def test_four_uvicorn_workers_have_one_active_scheduler_and_a_standby_takes_over(uvicorn, tmp_path):
    def have_started():
        return (tmp_path / "output.log").read_text().count("startup complete") >= 4

    schedulers = {}

    def have_all_answered():
        answer = client.get("/readyz")
        assert answer.status_code == 200
        schedulers[answer.headers["Pid"]] = answer.json()["scheduler"]
        return len(schedulers) == 4

    with uvicorn("--workers", "4", "--timeout-worker-healthcheck", "60") as (_, client):
        client.base_url = client.base_url.join("/agents")
        client.headers["Connection"] = "close"
        eventually(have_started)
        eventually(have_all_answered)
        [leader] = [pid for pid, scheduler in schedulers.items() if scheduler == "active"]
        assert answers(client, [f"before-{n}" for n in range(20)]) == {leader}

        os.kill(int(leader), signal.SIGKILL)
        eventually(lambda: re.search(rf"\[{leader}\] died", (tmp_path / "output.log").read_text()))
        [successor] = answers(client, [f"after-{n}" for n in range(20)])
        assert successor != leader


@pytest.mark.integration
def test_an_open_event_stream_does_not_hold_up_a_mounted_hosts_shutdown(uvicorn, tmp_path):
    with uvicorn() as (server, client):
        client.base_url = client.base_url.join("/agents")
        run_id = submit(client, text="hang").json()["run_id"]
        with client.stream("GET", f"/v1/runs/{run_id}/events") as stream:
            lines = stream.iter_lines()
            next(line for line in lines if "run_start" in line)
            server.terminate()
            assert not [line for line in lines if "run_end" in line]
        server.wait(30)
    assert "Application shutdown complete" in (tmp_path / "output.log").read_text()


@pytest.mark.integration
def test_a_mounted_host_that_fails_ends_its_server(uvicorn, tmp_path):
    with uvicorn() as (server, _):
        outdate_hosts_of(tmp_path / "runs.db")
        assert server.wait(30) != 0
