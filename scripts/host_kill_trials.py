"""Kill a real host again and again under load, and check what became of all that it accepted.

    python scripts/host_kill_trials.py [--submissions N] [--conversations N] [--kills N] [--db URL]

Half of the kills are a SIGKILL at a random moment. The others begin with a SIGTERM, and the
SIGKILL comes at each of the nine steps of shutdown in turn. This file is also the host's module.
"""

import argparse
import asyncio
import logging
import os
import random
import signal
import socket
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import httpx

from drover import AgentSpec, RunContext, tool
from drover.testing import ScriptedModel, call

TOKEN = "a-token-for-the-kill-trials"


async def act(*fields):
    await asyncio.sleep(random.random() / 50)
    with open(os.environ["TRIAL_EFFECTS"], "a") as effects:
        print(*fields, file=effects)
    await asyncio.sleep(random.random() / 50)


async def pay(order: str):
    await act("pay", order)


@tool(idempotent=True)
async def look(order: str, context: RunContext):
    await act("look", order, context.idempotency_key)


async def reply(request):
    model.requests.clear()
    await asyncio.sleep(random.random() / 50)
    orders = [message.content for message in request.messages if message.role == "user"]
    last = request.messages[-1]
    if last.role == "user":
        return call("look", order=orders[-1])
    return call("pay", order=orders[-1]) if last.tool_name == "look" else " ".join(orders)


model = ScriptedModel(reply)
clerk = AgentSpec(id="clerk", model=model, tools=[look, pay])


def die_at_step(record):
    if record.getMessage().startswith(f"Shutdown {os.environ.get('TRIAL_STEP')}/"):
        os.kill(os.getpid(), signal.SIGKILL)
    return record.levelno > logging.INFO


logging.getLogger("drover.host").addFilter(die_at_step)


class Trial:
    def __init__(self, folder, options):
        self.options, self.random = options, random.Random(options.seed)
        self.db, self.effects = options.db or str(folder / "runs.db"), folder / "effects"
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.http = httpx.AsyncClient(
            base_url=f"http://127.0.0.1:{self.port}",
            headers={"authorization": f"Bearer {TOKEN}"},
            timeout=30,
            trust_env=False,
        )
        self.accepted, self.kills, self.hosts = {}, Counter(), []
        self.allowed = asyncio.Semaphore(0)  # Spreads the submissions over the hosts' lives.

    async def start_host(self, port, **env):
        env = {"DROVER_API_TOKEN": TOKEN, "DROVER_DB": self.db, "TRIAL_EFFECTS": self.effects} | env
        host = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "drover.cli", "serve", f"{__file__}:clerk", f"--port={port}"),
            env=os.environ | env,
        )
        self.hosts.append(host)
        await self.ask("GET", f"http://127.0.0.1:{port}/readyz")
        return host

    async def close(self):
        for host in self.hosts:
            if host.returncode is None:
                host.kill()
                await host.wait()
        await self.http.aclose()

    async def ask(self, method, path, **request):
        """As a client should: again and again, until there is an answer."""
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            try:
                response = await self.http.request(method, path, **request)
                if response.status_code not in (429, 503):
                    return response.raise_for_status().json()
            except httpx.TransportError:
                pass
            await asyncio.sleep(0.05)
        raise TimeoutError(path)

    async def submit(self, conversation, number):
        order = f"{conversation}:{number}"
        run = await self.ask(
            "POST",
            f"/v1/conversations/{conversation}/submissions",
            json={"agent": "clerk", "input": order},
            headers={"idempotency-key": order},
        )
        self.accepted[run["run_id"]] = conversation, number

    async def submit_as_allowed(self, orders):
        for order in orders:
            await self.allowed.acquire()
            await self.submit(*order)

    async def kill_hosts(self):
        share = -(-self.options.submissions // self.options.kills)
        for life in range(self.options.kills):
            step = life // 2 % 9 + 1 if life % 2 else None
            host = await self.start_host(self.port, TRIAL_STEP=str(step))
            for _ in range(share):
                self.allowed.release()
            await asyncio.sleep(self.random.uniform(0.02, 0.4))
            host.send_signal(signal.SIGTERM if step else signal.SIGKILL)
            assert await host.wait() == -signal.SIGKILL, f"It outlived step {step}."
            self.kills[step or "at random"] += 1
        await self.start_host(self.port)

    async def settle(self):
        """Answer each unknown outcome truthfully, as an operator would. Gives their number."""
        unknown, unsettled = 0, {"status": ["queued", "running", "paused"], "limit": 1}
        while (await self.ask("GET", "/v1/runs", params=unsettled))["runs"]:
            for listed in (await self.ask("GET", "/v1/runs?status=paused"))["runs"]:
                path = f"/v1/runs/{listed['run_id']}"
                [pending] = (await self.ask("GET", path))["pending"]
                assert (pending["kind"], pending["tool_name"]) == ("unknown_outcome", "pay")
                was_paid = f"pay {pending['input']['order']}\n" in self.effects.read_text()
                decisions = {pending["call_id"]: {"verdict": "completed" if was_paid else "rerun"}}
                await self.ask("POST", f"{path}/resume", json={"decisions": decisions})
                unknown += 1
            await asyncio.sleep(0.05)
        return unknown

    async def check(self, submissions):
        """Gives the number of times that a run was carried on."""
        effects = [line.split() for line in self.effects.read_text().splitlines()]
        paid = [order for kind, order, *_ in effects if kind == "pay"]
        looks = {tuple(effect) for effect in effects if effect[0] == "look"}
        assert len(self.accepted) == len(paid) == len(looks) == submissions
        resumed = 0
        for conversation, count in Counter(name for name, _ in self.accepted.values()).items():
            orders = [f"{conversation}:{number}" for number in range(count)]
            assert [order for order in paid if order in orders] == orders
            export = await self.ask("GET", f"/v1/conversations/{conversation}/export")
            records = export["records"]
            starts = [record for record in records if record["kind"] == "run_started"]
            assert [start["input"] for start in starts] == orders
            ends = [r["status"] for r in records if r["kind"] == "run_ended"]
            assert [status for status in ends if status != "paused"] == ["success"] * count
            last = await self.ask("GET", f"/v1/runs/{starts[-1]['run_id']}")
            assert last["output"] == " ".join(orders)
            resumed += sum(record["kind"] == "run_resumed" for record in records)
        return resumed

    async def run(self):
        width, lanes = self.options.conversations, [[] for _ in range(8)]
        for index in range(self.options.submissions):
            lanes[index % width % len(lanes)].append((f"c{index % width}", index // width))
        try:
            await asyncio.gather(self.kill_hosts(), *map(self.submit_as_allowed, lanes))
            unknown = await self.settle()
            resumed = await self.check(self.options.submissions)
        finally:
            await self.close()
        print(f"{len(self.accepted)} submissions each settled once, in order.")
        print(f"Kills by shutdown step: {dict(self.kills)}")
        print(f"{resumed} attempts carried a run on; {unknown} waited on an unknown outcome.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name, default in ("submissions", 2000), ("conversations", 200), ("kills", 50), ("seed", 0):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--db", help="By default, a new SQLite file.")
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(Trial(Path(folder), parser.parse_args()).run())
