"""What the ledger costs as its queue grows, and how long backups take. Give a folder to work in."""

import contextlib
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict

import anyio

from drover import AgentSpec, SqliteStorage, run_agent
from drover.testing import ScriptedModel, call
from drover_effect import AdmissionQuotas, Batch, Submission

ROUNDS, GROUP, RUNS = 60, 50, 10_000


async def at_once(calls):
    async def wait(call):
        await call

    async with anyio.create_task_group() as tasks:
        for one in calls:
            tasks.start_soon(wait, one)


async def admit(ledger, numbers):
    """Each to a conversation of its own, and ten to a tenant."""
    works = [Submission(f"r{n}", f"c{n}", "a", b"{}", None, f"t{n // 10}", "p") for n in numbers]
    await at_once(ledger.admit(work, AdmissionQuotas(), owner_only=True) for work in works)


async def one_round(ports, first, costs):
    """Adds microseconds of CPU, for each submission or call, to `costs`."""

    @contextlib.contextmanager
    def timed(name, count):
        start = time.process_time()
        yield
        costs[name].append((time.process_time() - start) / count * 1e6)

    with timed("admit", GROUP):
        await admit(ports.ledger, range(first, first + GROUP))
    with timed("claim_next", GROUP):
        claimed = await ports.ledger.claim_next(GROUP)
    with timed("recover", 1):
        await ports.ledger.recover()
    with timed("backlog", 1):
        await ports.ledger.backlog()
    await at_once(ports.store.append(a.claim, Batch.of(a.tail, b"[]", "success")) for a in claimed)


async def queue_costs(folder):
    """The sizes take turns, so that a busy machine slows both alike."""
    storages = {size: SqliteStorage(f"{folder}/{size}.db") for size in (1000, 100_000)}
    costs = {size: defaultdict(list) for size in storages}
    for size, storage in storages.items():
        await storage.ports.ledger.join(None)
        await storage.ports.ledger.lead()
        for start in range(0, size, 1000):
            await admit(storage.ports.ledger, range(start, start + 1000))
    for done in range(0, ROUNDS * GROUP, GROUP):
        for size, storage in storages.items():
            await one_round(storage.ports, size + done, costs[size])
    for size, storage in storages.items():
        storage.close()
        medians = {name: round(statistics.median(some)) for name, some in costs[size].items()}
        print(f"{size:,} queued: {medians}")


def look_up(order: str) -> str:
    return order * 200


async def fill(storage):
    """Runs of two turns and one call, ten to a conversation."""

    def reply(request):
        return "Done." if request.messages[-1].role == "tool" else call("look_up", order="12345")

    async def converse(name):
        for _ in range(10):
            (await run_agent(spec, "Hi", storage=storage, conversation_id=name).result).unwrap()

    spec = AgentSpec(id="a", model=ScriptedModel(reply), tools=[look_up])
    for start in range(0, RUNS // 10, 100):
        await at_once(converse(str(n)) for n in range(start, start + 100))


def backup_times(folder):
    backup = f"{folder}/backup.db"
    with SqliteStorage(f"{folder}/runs.db") as storage:
        anyio.run(fill, storage)
        for name, *arguments in (["backup", backup], ["verify"], ["rebuild"], ["restore", backup]):
            start, cpu = time.perf_counter(), time.process_time()
            getattr(storage, name)(*arguments)
            wall, cpu = time.perf_counter() - start, time.process_time() - cpu
            print(f"{name}: {wall:.2f} s, {cpu:.2f} s of CPU")
    print(f"{RUNS:,} runs, {os.path.getsize(backup) / 2**20:.0f} MiB")


if __name__ == "__main__":
    folder = tempfile.mkdtemp(dir=sys.argv[1] if sys.argv[1:] else None)
    try:
        anyio.run(queue_costs, folder)
        backup_times(folder)
    finally:
        shutil.rmtree(folder)
