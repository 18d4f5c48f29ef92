"""Time a real host on SQLite: admission, settled runs beside the library's, and long queues.

    python scripts/host_speed.py [--runs N]

A run is three turns with two calls. The model answers at once and in process, so that the host's
own costs weigh as much as they can. This file is also the host's module.
"""

import argparse
import asyncio
import contextlib
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from drover import AgentSpec, SqliteStorage, run_agent
from drover.testing import ScriptedModel, call
from drover_effect import submission_of

TOKEN = "a-token-for-the-benchmark"
AT_ONCE = 100
CALLS_WAIT = "CALLS_WAIT" in os.environ  # For the cost of runs that only hold their claims.


async def look(step: int):
    if CALLS_WAIT:
        await asyncio.Event().wait()
    return "x" * 200


def reply(request):
    model.requests.clear()
    step = len(request.messages) // 2
    return call("look", step=step) if step < 2 else "Done."


model = ScriptedModel(reply)
clerk = AgentSpec(id="clerk", model=model, tools=[look])


@contextlib.asynccontextmanager
async def host(db, **env):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "drover.cli", "serve", f"{__file__}:clerk"]
    with subprocess.Popen(
        [*command, "--db", db, "--port", str(port)],
        env=os.environ | {"DROVER_API_TOKEN": TOKEN} | env,
        stderr=subprocess.PIPE,
    ) as process:
        try:
            assert any(b"Listening on" in line for line in process.stderr), "It did not start."
            yield port, process.pid
        finally:
            process.kill()


async def submit(port, names):
    """Gives each admission's seconds. A bare socket, since the client shares the machine."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    body, seconds = json.dumps({"agent": "clerk", "input": "Go."}), []
    for name in names:
        began = time.perf_counter()
        writer.write(
            f"POST /v1/conversations/{name}/submissions HTTP/1.1\r\nhost: h\r\n"
            f"authorization: Bearer {TOKEN}\r\nidempotency-key: k\r\n"
            f"content-length: {len(body)}\r\n\r\n{body}".encode()
        )
        assert b" 202 " in (await reader.readuntil(b"}"))[:20]
        seconds.append(time.perf_counter() - began)
    writer.close()
    return seconds


async def until_unsettled(storage, count):
    while (await storage.ports.ledger.backlog()).unsettled > count:
        await asyncio.sleep(0.02)


def percentiles(seconds):
    cuts = statistics.quantiles(seconds, n=100)
    return f"p50 {cuts[49] * 1000:.2f} ms, p99 {cuts[98] * 1000:.2f} ms"


async def library_rate(db, runs):
    async def lane():
        for _ in range(runs // AT_ONCE):
            (await run_agent(clerk, "Go.", storage=storage).result).unwrap()

    with SqliteStorage(db) as storage:
        began = time.perf_counter()
        await asyncio.gather(*(lane() for _ in range(AT_ONCE)))
        return runs / (time.perf_counter() - began)


async def host_rate(db, runs):
    async with host(db) as (port, _):
        with SqliteStorage(db) as storage:
            names, began = [f"c{n}" for n in range(runs)], time.perf_counter()
            lanes = await asyncio.gather(*(submit(port, names[n::AT_ONCE]) for n in range(AT_ONCE)))
            await until_unsettled(storage, 0)
            rate = runs / (time.perf_counter() - began)
            assert not (await storage.aio.list_runs(["error", "paused"])).runs
    return rate, [seconds for lane in lanes for seconds in lane]


async def from_a_queue(db, length):
    """Milliseconds for each of 800 runs, and the host's memory after them."""
    with SqliteStorage(db) as storage:
        for first in range(0, length, 1000):
            batch = [
                submission_of(f"c{n}", "clerk", "Go.", key="k", tenant=None, principal="p")
                for n in range(first, first + 1000)
            ]
            await asyncio.gather(*map(storage.ports.ledger.admit, batch))
        async with host(db) as (_, pid):
            await until_unsettled(storage, length - 100)
            began, before = time.perf_counter(), (await storage.ports.ledger.backlog()).unsettled
            await until_unsettled(storage, length - 900)
            settled = before - (await storage.ports.ledger.backlog()).unsettled
            each = (time.perf_counter() - began) / settled * 1000
            memory = int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) / 1024
    return f"{each:.2f} ms a run, {memory:.0f} MiB"


async def main(folder, runs):
    async with host(str(folder / "one.db")) as (port, _):
        seconds = await submit(port, [f"c{n}" for n in range(1000)])
        print(f"Admission, one client: {percentiles(seconds)}")
    library = [await library_rate(str(folder / f"library{n}.db"), runs) for n in range(3)]
    hosted = [await host_rate(str(folder / f"host{n}.db"), runs) for n in range(3)]
    rate, seconds = sorted(hosted)[1]
    print(f"Admission, {AT_ONCE} clients: {percentiles(seconds)}")
    print(f"Settled runs/s: host {rate:.0f}, library {statistics.median(library):.0f}")
    for length in (1000, 100_000):
        print(f"Queue of {length:,}: {await from_a_queue(str(folder / f'{length}.db'), length)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=3000)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder), parser.parse_args().runs))
