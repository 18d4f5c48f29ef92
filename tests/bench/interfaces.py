"""The same few operations through each interface. All store their runs in the SQLite file `db`."""

import contextlib
import functools
import json
import resource
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import anyio
import psutil
from anyio.from_thread import start_blocking_portal

from drover import SqliteStorage, run_agent
from drover.client import Client
from tests.bench.agents import registry
from tests.bench.hosting import DROVER, TOKEN, host


class Blocking:
    def __init__(self, stack: contextlib.ExitStack, db):
        self.db = db
        self._runs = stack.enter_context(SqliteStorage(db))

    def cpu_seconds(self):
        return time.process_time()

    def run(self, plan, agent="tools-1", conversation=None, readers=1):
        """Each reader takes every event. Gives the run's id."""
        first = self._start(plan, agent, conversation)
        with ThreadPoolExecutor(readers) as threads:
            others = threads.map(self._read, [self._again(first) for _ in range(readers - 1)])
            assert {self._read(first), *others} == {"run_end"}
        return _checked(plan, first.result.wait())

    def turns_of(self, run_id):
        return self._runs.get_run(run_id).turns

    def list_runs(self):
        return self._runs.list_runs(limit=20).runs

    def _start(self, plan, agent, conversation):
        options = {"conversation_id": conversation, "agent_registry": registry}
        return run_agent(registry.resolve(agent), plan.input, storage=self._runs, **options)

    def _again(self, handle):
        return handle

    def _read(self, handle):
        return [event.kind for event in handle.events][-1]


class OnLoop(Blocking):
    """The loop lasts, as an application's does, and with it the connections to the provider."""

    def __init__(self, stack, db, backend):
        super().__init__(stack, db)
        self._call = stack.enter_context(start_blocking_portal(backend)).call

    def run(self, plan, agent="tools-1", conversation=None, readers=1):
        async def read(handle):
            assert [event.kind async for event in handle.events][-1] == "run_end"

        async def main():
            handle = self._start(plan, agent, conversation)
            async with anyio.create_task_group() as tasks:
                for _ in range(readers):
                    tasks.start_soon(read, handle)
            return await handle.result

        return _checked(plan, self._call(main))

    def turns_of(self, run_id):
        return self._call(self._runs.aio.get_run, run_id).turns

    def list_runs(self):
        return self._call(functools.partial(self._runs.aio.list_runs, limit=20)).runs


class Http(Blocking):
    """drover's client and a host. Each reader has a connection of its own."""

    def __init__(self, stack, db):
        port, pid = stack.enter_context(host(db, "tests.bench.agents:registry"))
        self.db, self._host = db, psutil.Process(pid)
        self._runs = stack.enter_context(Client(f"http://127.0.0.1:{port}", TOKEN))

    def cpu_seconds(self):
        return time.process_time() + sum(self._host.cpu_times()[:2])

    def _start(self, plan, agent, conversation):
        return self._runs.submit(agent, plan.input, conversation_id=conversation)

    def _again(self, handle):
        return self._runs.attach(handle.run_id)


class Command:
    """A process for each operation, with `--json`."""

    def __init__(self, _stack, db):
        self.db = db

    def cpu_seconds(self):
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def run(self, plan, agent="tools-1", conversation=None, readers=1):
        if readers > 1:
            raise NotImplementedError("A command is its run's only reader.")
        carry_on = ["--conversation", conversation] if conversation else []
        agents = "tests.bench.agents:registry"
        result = self._last_line("run", agents, plan.input, "--agent", agent, *carry_on)
        plan.check(result["status"], result["turns"], result["final_text"])
        return result["run_id"]

    def turns_of(self, run_id):
        return self._last_line("show", run_id)["turns"]

    def list_runs(self):
        return self._last_line("runs")["runs"]

    def _last_line(self, *words):
        printed = subprocess.check_output([*DROVER, *words, "--db", self.db, "--json"])
        return json.loads(printed.splitlines()[-1])


def _checked(plan, result):
    plan.check(result.status, result.turns, result.final_text)
    return result.run_id


INTERFACES = {
    "blocking": Blocking,
    "asyncio": functools.partial(OnLoop, backend="asyncio"),
    "trio": functools.partial(OnLoop, backend="trio"),
    "HTTP": Http,
    "CLI": Command,
}
