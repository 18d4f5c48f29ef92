"""Time the library's main workloads on each HTTP transport, each round in a new process."""

import argparse
import asyncio
import contextlib
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import NamedTuple

import psutil

from drover import SqliteStorage, run_agent
from tests.bench.agents import registry
from tests.bench.figures import print_head, print_row, rounded
from tests.bench.plans import Plan, following_plans
from tests.bench.provider import allow_many_sockets

TRANSPORTS = "httpx", "aiohttp"
FIRST_ANSWER = f"""
import drover
from tests.bench.agents import registry
drover.run_agent(registry.resolve("tools-1"), {Plan().input!r}).result.wait().unwrap()
print(flush=True)
"""


class Workload(NamedTuple):
    plan: Plan
    measures: list[str]
    runs: int = 1
    at_once: bool = False
    is_stored: bool = False


WORKLOADS = {
    "seq": Workload(Plan(steps=10), ["CPU for a turn, ms"], runs=10),
    "stream": Workload(Plan(deltas=5000), ["CPU for a delta, µs"]),
    "long200": Workload(Plan(steps=200), ["CPU for a turn, ms"]),
    "conc1000": Workload(Plan(steps=2, latency_ms=200), ["Seconds", "Memory, MiB"], 1000, True),
    "durable_seq": Workload(Plan(steps=10), ["Turns/s"], runs=5, is_stored=True),
    "durable_conc": Workload(Plan(steps=4), ["Turns/s"], 100, at_once=True, is_stored=True),
    "size200": Workload(Plan(steps=200), ["Stored, kB"], is_stored=True),
}


def stored_bytes(db):
    with contextlib.closing(sqlite3.connect(db)) as connection:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return connection.execute(query).fetchone()[0]


async def measure(workload, db, storage):
    async def run(plan):
        handle = run_agent(registry.resolve("tools-1"), plan.input, storage=storage)
        kinds = [event.kind async for event in handle.events]
        result = await handle.result
        plan.check(result.status, result.turns, result.final_text)
        assert kinds.count("assistant_delta") == plan.deltas

    plan, runs = workload.plan, workload.runs
    await run(Plan(steps=2))
    size, began, cpu = stored_bytes(db), time.perf_counter(), time.process_time()
    if workload.at_once:
        await asyncio.gather(*(run(plan) for _ in range(runs)))
    else:
        for _ in range(runs):
            await run(plan)
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    return {
        "CPU for a turn, ms": cpu / (runs * plan.turns) * 1e3,
        "CPU for a delta, µs": cpu / (runs * plan.deltas) * 1e6,
        "Seconds": seconds,
        "Turns/s": runs * plan.turns / seconds,
        "Memory, MiB": psutil.Process().memory_info().rss / 2**20,
        "Stored, kB": (stored_bytes(db) - size) / 1000,
    }


def one_round(workload, transport):
    os.environ["DROVER_HTTP_TRANSPORT"] = transport
    with tempfile.TemporaryDirectory() as folder, SqliteStorage(db := f"{folder}/r.db") as storage:
        return asyncio.run(measure(workload, db, storage if workload.is_stored else None))


def cold_ms(transport):
    env, began = os.environ | {"DROVER_HTTP_TRANSPORT": transport}, time.perf_counter()
    command = [sys.executable, "-c", FIRST_ANSWER]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline(), "It gave no answer."
        return (time.perf_counter() - began) * 1000


def main(rounds):
    def report(name, measure, samples):
        print_row(f"`{name}`", measure, *(rounded(statistics.median(some)) for some in samples))

    allow_many_sockets()
    fresh = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with following_plans(), fresh:
        print_head("Workload", "Measure", *TRANSPORTS)
        # The first start of each fills the caches of files and bytecode.
        starts = [[cold_ms(name) for _ in range(1 + rounds)][1:] for name in TRANSPORTS]
        report("cold", "From process start to the first answer, ms", starts)
        for name, workload in WORKLOADS.items():
            found = [
                [fresh.submit(one_round, workload, transport).result() for _ in range(rounds)]
                for transport in TRANSPORTS
            ]
            for measure in workload.measures:
                report(name, measure, [[one[measure] for one in some] for some in found])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    main(parser.parse_args().rounds)
