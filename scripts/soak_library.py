"""Rounds of runs through the library: every kind of run, from every kind of caller."""

import contextlib
import itertools
from concurrent.futures import ThreadPoolExecutor

import anyio
from anyio.from_thread import start_blocking_portal
from soak_agents import expect, tally, team
from soak_gauges import sample

from drover import AbortSignal, Approve, SqliteStorage, resume_agent, run_agent
from drover.state import State

CALLERS_AT_ONCE = 2
LANES = 32


class Caller:
    """Each kind of run is written once, as a coroutine that waits through `result` and `until`."""

    def __init__(self, url, transport, storage):
        self.agents, options = team(url, transport)
        self.storage = storage
        # One signal for all, as a program has for its shutdown. It must let go of each run.
        self.options = options | {"signal": AbortSignal()}
        self.stored = self.options | {"storage": storage, "services": {State[int]: tally}}
        usual = [lambda: self.finish("helper", "talk", self.options), self.stream]
        self.kinds = itertools.cycle(
            [
                *usual * 8,
                lambda: self.finish("helper", "compute", self.options),
                lambda: self.finish("helper", "fail", self.options),
                lambda: self.finish("lead", "task", self.options),
                lambda: self.finish("lead", "task", self.stored),
                lambda: self.finish("clerk", "count", self.stored),
                lambda: self.abort("turn_start", self.options),
                lambda: self.abort("tool_call_start", self.options),
                lambda: self.abort("tool_call_start", self.stored),
                self.pause,
            ]
        )

    async def result(self, handle):
        return await handle.result

    async def until(self, handle, kind):
        async for event in handle.events:
            if event.kind == kind:
                return

    async def finish(self, agent, prompt, options):
        expect(await self.result(run_agent(self.agents[agent], prompt, **options)))

    async def stream(self):
        handle = run_agent(self.agents["helper"], "talk", **self.options)
        await self.until(handle, "assistant_delta")
        await self.until(handle, "run_end")
        expect(await self.result(handle))

    async def abort(self, kind, options):
        handle = run_agent(self.agents["helper"], "hang", **options)
        await self.until(handle, kind)
        handle.abort()
        expect(await self.result(handle), "cancelled")

    async def pause(self):
        clerk = self.agents["clerk"]
        paused = await self.result(run_agent(clerk, "refund", **self.stored))
        expect(paused, "paused")
        decisions = {pending.call_id: Approve() for pending in paused.pending}
        handle = resume_agent(clerk, paused.run_id, decisions=decisions, **self.stored)
        expect(await self.result(handle))

    async def work(self, runs):
        kinds = iter(list(itertools.islice(self.kinds, runs)))

        async def lane():
            for kind in kinds:
                await kind()

        async with anyio.create_task_group() as lanes:
            for _ in range(LANES):
                lanes.start_soon(lane)


class BlockingCaller(Caller):
    """Its coroutines never suspend, so they need no event loop."""

    async def result(self, handle):
        return handle.result.wait()

    async def until(self, handle, kind):
        next(event for event in handle.events if event.kind == kind)

    def work(self, runs):
        def perform(kind):
            with contextlib.suppress(StopIteration):
                kind().send(None)

        with ThreadPoolExecutor(LANES) as lanes:
            list(lanes.map(perform, list(itertools.islice(self.kinds, runs))))


def soak_library(url, db, runs, rounds):
    """Gives a sample after each round. Some loops last throughout, and some for one round."""
    with (
        SqliteStorage(db) as storage,
        start_blocking_portal("asyncio") as on_asyncio,
        start_blocking_portal("trio") as on_trio,
    ):
        httpx, aiohttp = (Caller(url, name, storage).work for name in ("httpx", "aiohttp"))
        shares = [
            BlockingCaller(url, "httpx", storage).work,
            BlockingCaller(url, "aiohttp", storage).work,
            lambda runs: on_asyncio.call(httpx, runs),
            lambda runs: on_asyncio.call(aiohttp, runs),
            lambda runs: on_trio.call(httpx, runs),
            lambda runs: anyio.run(httpx, runs),
            lambda runs: anyio.run(aiohttp, runs),
            lambda runs: anyio.run(httpx, runs, backend="trio"),
        ]
        each = runs // rounds // len(shares)
        for done in range(1, rounds + 1):
            with ThreadPoolExecutor(CALLERS_AT_ONCE) as callers:
                list(callers.map(lambda work: work(each), shares))
            yield {"runs": done * each * len(shares)} | sample()
