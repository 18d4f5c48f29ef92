"""Time 1, 2 and 4 worker processes on one PostgreSQL, and count what a turn costs the database.

Runs are admitted during a safety stop, and the clock starts when that is lifted. The database's
costs include admission. It prints the tables of docs/speed.md.
"""

import argparse
import asyncio
import contextlib
import os
import subprocess
import time
import timeit

import psutil
import psycopg
from postgres_servers import Cluster, program, query

from drover import PostgresStorage
from tests.bench.figures import medians, print_head, print_row
from tests.bench.hosting import CLERK_TURNS, admit, host

COUNTS = """SELECT sum(calls)::float, pg_snapshot_xmax(pg_current_snapshot())::text::float,
    (pg_current_wal_lsn() - '0/0')::float / 1024 FROM pg_stat_statements"""
ANY_RUN = "SELECT 1 FROM drover.runs WHERE parent_run_id IS NULL AND status = ANY(%s) LIMIT 1"
SIZE = """SELECT sum(pg_total_relation_size(oid))::float / 1024 FROM pg_class
    WHERE relnamespace = 'drover'::regnamespace AND relkind = 'r'"""
COSTS = ["Statements", "Commits", "WAL, KiB", "Database CPU, ms", "Worker CPU, ms"]


def cpu_ms(*pids):
    """Of these processes and their children, living or not."""
    roots, total = [psutil.Process(pid) for pid in pids], 0
    for process in [*roots, *(child for root in roots for child in root.children())]:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total * 1000


@contextlib.contextmanager
def deployment(cluster, url, workers, **env):
    """Gives a ledger, a connection that is not counted, and a function that reads `COSTS`."""

    def costs():
        return *observer.execute(COUNTS).fetchone(), cpu_ms(cluster.process.pid), cpu_ms(*pids)

    with contextlib.ExitStack() as stack:
        observer = stack.enter_context(psycopg.connect(url, autocommit=True))
        observer.execute("CREATE EXTENSION pg_stat_statements; SET pg_stat_statements.track = none")
        observer.execute("SELECT pg_stat_statements_reset()")
        pids = [stack.enter_context(host(url, **env))[1] for _ in range(workers)]
        yield stack.enter_context(PostgresStorage(url)).ports.ledger, observer, costs


async def working(cluster, url, workers, at_once, runs):
    """Gives turns/s, and then the costs of a turn."""
    turns, env = runs * CLERK_TURNS, {"DROVER_WORKERS": str(at_once)}
    with deployment(cluster, url, workers, **env) as (ledger, observer, costs):
        await ledger.set_safety_stop("Filling the queue")
        before = costs()
        await admit(ledger, runs, at_once)
        await ledger.set_safety_stop(None)
        began = time.perf_counter()
        await until_none(observer, "queued", "running")
        rate, after = turns / (time.perf_counter() - began), costs()
        assert not observer.execute(ANY_RUN, [["error", "paused"]]).fetchone()
    return rate, *per(turns, before, after)


async def waiting(cluster, seconds):
    """Gives the costs of a second in which one worker has 100 runs that wait."""
    url = cluster.new_database()
    with deployment(cluster, url, 1, CALLS_WAIT="yes") as (ledger, observer, costs):
        await admit(ledger, 100, 100)
        await until_none(observer, "queued")
        await asyncio.sleep(1)  # For their first turns.
        before = costs()
        await asyncio.sleep(seconds)
        return per(seconds, before, costs())


async def until_none(observer, *statuses):
    while observer.execute(ANY_RUN, [list(statuses)]).fetchone():
        await asyncio.sleep(0.05)


def per(units, before, after):
    return [(end - start) / units for start, end in zip(before, after, strict=True)]


def time_upkeep(cluster, url):
    """Gives the seconds of each step of a backup and a restore."""
    dump, copy = cluster.folder / "dump", cluster.new_database()
    with PostgresStorage(copy) as storage:
        steps = {
            "`pg_dump`": lambda: run("pg_dump", "-Fc", "--schema=drover", "-f", dump, url),
            "`pg_restore`": lambda: run("pg_restore", "--single-transaction", "-d", copy, dump),
            "`verify`": storage.verify,
            "`rebuild`": storage.rebuild,
            "A new generation": storage.begin_generation,
        }
        return {name: timeit.timeit(step, number=1) for name, step in steps.items()}


def run(name, *arguments):
    subprocess.run([program(name), *arguments], check=True)


async def main(cluster, runs, repeats):
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}. Costs are for one turn.\n")
    print_head("Workers", "Runs at once in each", "Turns/s", *COSTS)
    # With one run at a time, no write shares its transaction: the dearest that a turn can be.
    for shape in (1, 1, runs // 10), (1, 100, runs), (2, 100, runs), (4, 100, runs):
        urls = [cluster.new_database() for _ in range(repeats)]
        rounds = [await working(cluster, url, *shape) for url in urls]
        rate, *costs = medians(rounds)
        print_row(*shape[:2], f"{rate:,.0f}", *(f"{cost:.2f}" for cost in costs))
    costs = await waiting(cluster, seconds=2 * repeats)
    print_row(1, "100 that wait; costs for a second", 0, *(f"{cost:.2f}" for cost in costs))
    [(size,)] = query(urls[0], SIZE)
    print(f"\nSeconds, for {runs:,} runs that take {size / runs / CLERK_TURNS:.1f} KiB a turn.\n")
    seconds = time_upkeep(cluster, urls[0])
    print_head(*seconds)
    print_row(*(f"{each:.2f}" for each in seconds.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    with Cluster(shared_preload_libraries="pg_stat_statements") as cluster:
        asyncio.run(main(cluster, **vars(parser.parse_args())))
