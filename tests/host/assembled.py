"""Hosts for the tests of their assembly: in this process, or as a process of their own."""

import contextlib
import os
import re
import sqlite3
import subprocess
import sys
import time
from dataclasses import replace

import anyio
import httpx

from drover import AgentSpec, MemoryStorage, Storage
from drover.host import Host, HostSettings
from drover.testing import ScriptedModel, call

TOKEN = "a-token-for-these-tests"
AUTHORIZED = {"Authorization": f"Bearer {TOKEN}"}


def run(main):
    async def bounded():
        with anyio.fail_after(60):
            await main()

    anyio.run(bounded)


class Watched:
    """A port that tells `watch` of each call before making it."""

    def __init__(self, port, watch):
        self._port, self._watch = port, watch

    def __getattr__(self, name):
        def method(*args, **kwargs):
            self._watch(name)
            return getattr(self._port, name)(*args, **kwargs)

        return method


def watched(watch):
    ports = MemoryStorage().ports
    return Storage(
        replace(ports, store=Watched(ports.store, watch), ledger=Watched(ports.ledger, watch))
    )


def agent_with(*tools):
    """Calls each tool once, and answers with the last result. With none, it echoes."""

    def reply(request):
        done = sum(message.role == "tool" for message in request.messages)
        if done < len(tools):
            return call(request.tools[done].name)
        return request.messages[-1].content

    return AgentSpec(id="agent", model=ScriptedModel(reply), tools=tools)


def host_on(storage, *tools, services=None, authenticate=None, **settings):
    return Host(
        {"agent": agent_with(*tools)},
        storage=storage,
        settings=HostSettings(api_token=TOKEN, **settings),
        services=services,
        authenticate=authenticate,
    )


def client_of(app, prefix=""):
    transport = httpx.ASGITransport(app)
    return httpx.AsyncClient(
        transport=transport, base_url=f"http://host{prefix}", headers=AUTHORIZED
    )


@contextlib.asynccontextmanager
async def started(host):
    async with host.lifespan(), client_of(host.app) as client:
        yield client


def submit(client, conversation="c", text="hello"):
    return client.post(
        f"/v1/conversations/{conversation}/submissions",
        json={"agent": "agent", "input": text},
        headers={"Idempotency-Key": text},
    )


async def ended(client, response):
    assert response.status_code == 202, response.text
    while True:
        run = (await client.get(f"/v1/runs/{response.json()['run_id']}")).json()
        if run["status"] not in ("queued", "running"):
            return run
        await anyio.sleep(0.01)


async def until(condition):
    while not await condition():
        await anyio.sleep(0.01)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


@contextlib.contextmanager
def process(folder, *arguments, announces):
    """Runs `python -m ARGUMENTS`. Gives it, and a client for the address that it logs."""
    output = folder / "output.log"
    with output.open("w") as log:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", *arguments],
            cwd=folder,
            env={**os.environ, "DROVER_API_TOKEN": TOKEN},
            stdout=log,
            stderr=log,
        )

    def address():
        assert child.poll() is None, output.read_text()
        return re.search(rf"{announces} (http://127\.0\.0\.1:\d+)", output.read_text())

    try:
        url = eventually(address)[1]
        with httpx.Client(base_url=url, headers=AUTHORIZED, timeout=30, trust_env=False) as client:
            yield child, client
    finally:
        child.terminate()
        try:
            child.wait(40)
        finally:
            child.kill()


def outdate_hosts_of(path):
    """Begins a new generation, as a restore does."""
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE deployment SET generation = generation + 1")
