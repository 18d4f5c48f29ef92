"""Time a real host on SQLite: admission, settled runs beside the library's, and long queues."""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
from pathlib import Path

import psutil

from drover import SqliteStorage, run_agent
from tests.bench.clerk import clerk
from tests.bench.figures import percentiles
from tests.bench.hosting import CLERK_TURNS, TOKEN, admit, host

AT_ONCE = 100


async def submit(port, names):
    """Gives each admission's seconds. A bare socket, since the client shares the machine."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    body, seconds = json.dumps({"agent": "clerk", "input": str(CLERK_TURNS)}), []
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


async def library_rate(db, runs):
    async def lane():
        for _ in range(runs // AT_ONCE):
            (await run_agent(clerk, str(CLERK_TURNS), storage=storage).result).unwrap()

    with SqliteStorage(db) as storage:
        began = time.perf_counter()
        await asyncio.gather(*(lane() for _ in range(AT_ONCE)))
        return runs / (time.perf_counter() - began)


async def host_rate(db, runs):
    with host(db) as (port, _), SqliteStorage(db) as storage:
        names, began = [f"c{n}" for n in range(runs)], time.perf_counter()
        lanes = await asyncio.gather(*(submit(port, names[n::AT_ONCE]) for n in range(AT_ONCE)))
        await until_unsettled(storage, 0)
        rate = runs / (time.perf_counter() - began)
        assert not (await storage.aio.list_runs(["error", "paused"])).runs
    return rate, [seconds for lane in lanes for seconds in lane]


async def from_a_queue(db, length):
    """Milliseconds for each of 800 runs, and the host's memory after them."""
    with SqliteStorage(db) as storage:
        await admit(storage.ports.ledger, length, at_once=1000)
        with host(db) as (_, pid):
            await until_unsettled(storage, length - 100)
            began, before = time.perf_counter(), (await storage.ports.ledger.backlog()).unsettled
            await until_unsettled(storage, length - 900)
            settled = before - (await storage.ports.ledger.backlog()).unsettled
            each = (time.perf_counter() - began) / settled * 1000
            memory = psutil.Process(pid).memory_info().rss / 2**20
    return f"{each:.2f} ms a run, {memory:.0f} MiB"


async def main(folder, runs):
    with host(str(folder / "one.db")) as (port, _):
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3000)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder), parser.parse_args().runs))
