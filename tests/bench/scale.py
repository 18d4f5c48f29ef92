"""Does SQLite storage cost the same with 100,000 runs as with 100? Prints median times.

It needs about 200 MB of temporary disk.
"""

import argparse
import asyncio
import contextlib
import dataclasses
import sqlite3
import tempfile
import time
from pathlib import Path

from many_runs import agent, fill, start

from drover import Approve, SqliteStorage, Storage, resume_agent, run_agent
from drover_effect import Batch
from tests.bench.figures import medians

REPEATS = 100
PAGE = 20


def probes(storage: Storage, runs: int) -> dict:
    """Each is an async generator that yields once it is set up, and then does what is timed."""
    aio, gated = storage.aio, agent(1, needs_approval=True)

    async def append():
        claim, batch = await start(storage, b"[]", "running")
        batch = Batch.of(batch.entry.tail, b" " * 500)
        yield
        await storage.ports.store.append(claim, batch)
        yield
        await storage.ports.store.append(claim, Batch.of(batch.entry.tail, b"[]", "success"))

    async def resume():
        paused = await run_agent(gated, "go", storage=storage).result
        decisions = {paused.pending[0].call_id: Approve()}
        yield
        handle = resume_agent(gated, paused.run_id, storage=storage, decisions=decisions)
        (await handle.result).unwrap()
        yield

    def listing(*status, **options):
        async def probe():
            yield
            await aio.list_runs(*status, limit=PAGE, **options)
            yield

        return probe

    return {
        "list, any status": listing(),
        "list, common status": listing("success"),
        "list, rare status": listing("error"),
        "list, absent status": listing("paused"),
        "list, deep page": listing("success", cursor=runs // 2),
        "list, one conversation": listing(conversation_id="sample"),
        "append": append,
        "resume to the end": resume,
    }


async def timed(probe) -> float:
    steps = probe()
    await anext(steps)
    began = time.perf_counter()
    await anext(steps)
    took = time.perf_counter() - began
    await anext(steps, None)
    return took * 1000


async def compare(name: str, left, right, repeats: int = REPEATS) -> None:
    """The two take turns, so that a busy machine slows both alike."""
    pairs = [(await timed(left), await timed(right)) for _ in range(repeats)]
    a, b = medians(pairs)
    print(f"{name:26}{a:11.2f} ms{b:11.2f} ms{b / a:8.2f}x")


class WithoutCheckpoints:
    def __init__(self, store) -> None:
        self._store = store

    def __getattr__(self, name: str):
        return self._nothing if "checkpoint" in name else getattr(self._store, name)

    async def _nothing(self, *_: object) -> None:
        return None


def opening(storage: Storage):
    async def probe():
        spec = agent(0)
        yield
        (await run_agent(spec, "go", storage=storage, conversation_id="long").result).unwrap()
        yield

    return probe


async def main(folder: Path, runs: int, turns: int) -> None:
    with contextlib.ExitStack() as stack:
        few, many = (stack.enter_context(SqliteStorage(folder / name)) for name in "ab")
        await fill(few, 100)
        await fill(many, runs)
        print(f"SQLite {sqlite3.sqlite_version:19}{'100 runs':>14}{f'{runs:,} runs':>14}")
        small, large = probes(few, 100), probes(many, runs)
        for name in small:
            await compare(name, small[name], large[name])

        for _ in range(turns // 20):
            await run_agent(agent(19), "go", storage=many, conversation_id="long").result
        bare = Storage(dataclasses.replace(many.ports, store=WithoutCheckpoints(many.ports.store)))
        print(f"\n{'':26}{'checkpoint':>14}{'none':>14}")
        await compare(f"run after {turns:,} turns", opening(many), opening(bare), repeats=9)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--turns", type=int, default=2_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary), options.runs, options.turns))
