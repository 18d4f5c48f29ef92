"""Rounds of visits to a real host, by clients that finish and clients that leave."""

import asyncio
import contextlib
import itertools
import json
import time
import uuid

import httpx
from soak_agents import expect, tally, team
from soak_gauges import sample
from starlette.responses import JSONResponse
from websockets.asyncio.client import connect

from drover import Approve
from drover.client import Client
from drover.host import Host, HostSettings
from drover.host.serving import serve

TOKEN = "a-token-for-the-soak-test"
HEADERS = {"authorization": f"Bearer {TOKEN}"}
LANES = 8
SECONDS_A_VISIT = 0.5  # At least, which keeps the host well under one core.


def gauged(app):
    async def answer(scope, receive, send):
        responder = JSONResponse(sample()) if scope.get("path") == "/gauges" else app
        await responder(scope, receive, send)

    return answer


def run_host(provider_url, db, port):
    agents, options = team(provider_url, "httpx")
    host = Host(
        agents,
        settings=HostSettings(db=db, port=port, api_token=TOKEN),
        run_options=options,
        state=tally,
        may_write_state=lambda caller, conversation_id: True,
    )
    host.app.add_middleware(gauged)
    serve(host)


class Visitor:
    """Each visit makes one run, in a conversation of its own."""

    def __init__(self, client, http):
        self.api, self.http = client.aio, http
        self.visits = itertools.cycle(
            [
                lambda: self.finish("helper", "compute"),
                lambda: self.finish("helper", "fail"),
                lambda: self.finish("lead", "task"),
                self.approve,
                self.leave_and_abort,
                lambda: self.share_state(politely=True),
                lambda: self.share_state(politely=False),
            ]
        )

    async def finish(self, agent, prompt, conversation_id=None):
        handle = await self.api.submit(agent, prompt, conversation_id=conversation_id)
        expect(await handle.result)

    async def approve(self):
        paused = await (await self.api.submit("clerk", "refund")).result
        expect(paused, "paused")
        decisions = {pending.call_id: Approve() for pending in paused.pending}
        expect(await (await self.api.resume(paused.run_id, decisions)).result)

    async def leave_and_abort(self):
        handle = await self.api.submit("helper", "hang")
        async with (
            self.http.stream("GET", f"/v1/runs/{handle.run_id}/events") as response,
            contextlib.aclosing(response.aiter_lines()) as lines,
        ):
            async for line in lines:
                if "tool_call_start" in line:
                    break
        await self.api.cancel_run(handle.run_id)
        expect(await handle.result, "cancelled")

    async def share_state(self, politely):
        name = uuid.uuid4().hex
        url = self.http.base_url.copy_with(scheme="ws", path=f"/v1/conversations/{name}/state")
        options = {"additional_headers": HEADERS, "proxy": None, "open_timeout": 60}
        async with connect(f"{url}?echo=true", **options) as socket:
            await socket.send(json.dumps({"type": "cf_agent_state", "state": 41}))
            await hear(socket, 41)
            await self.finish("clerk", "count", name)
            await hear(socket, 42)
            if politely:
                await self.api.delete_conversation(name)
            else:
                socket.transport.abort()

    async def work(self, seconds):
        """Gives the number of visits."""
        deadline = time.monotonic() + seconds

        async def lane():
            made = 0
            while time.monotonic() < deadline:
                async with asyncio.timeout(120):  # So that a lost event fails, and does not hang.
                    await asyncio.gather(next(self.visits)(), asyncio.sleep(SECONDS_A_VISIT))
                made += 1
            return made

        return sum(await asyncio.gather(*(lane() for _ in range(LANES))))


async def hear(socket, state):
    while json.loads(await socket.recv()).get("state") != state:
        pass


async def visit(url, seconds):
    with contextlib.closing(Client(url, TOKEN)) as client:
        async with httpx.AsyncClient(base_url=url, headers=HEADERS, timeout=60) as http:
            (await http.get("/metrics")).raise_for_status()
            return await Visitor(client, http).work(seconds)


def soak_host(url, seconds, rounds):
    """Gives the host's sample after each round."""
    runs, began = 0, time.monotonic()
    for _ in range(rounds):
        runs += asyncio.run(visit(url, seconds / rounds))
        progress = {"seconds": round(time.monotonic() - began), "runs": runs}
        yield progress | httpx.get(f"{url}/gauges", timeout=60).json()
