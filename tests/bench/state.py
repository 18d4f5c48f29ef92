"""Time state broadcasts from a real host on SQLite, and count how often a change is encoded.

One more client writes, and the host validates, commits and broadcasts each value of about 1 kB.
"""

import argparse
import asyncio
import collections
import json
import multiprocessing
import tempfile
import time
from pathlib import Path

import httpx
from pydantic import BaseModel, field_serializer
from starlette.responses import JSONResponse
from websockets.asyncio.client import connect

from drover.host import Host, HostSettings
from drover.host.serving import serve
from drover.state import State
from tests.bench.clerk import clerk
from tests.bench.figures import percentiles
from tests.bench.hosting import TOKEN, free_port
from tests.bench.provider import allow_many_sockets

IN_FLIGHT = 8
counts = collections.Counter()


class Board(BaseModel):
    number: int
    text: str = "x" * 1000

    @field_serializer("number")
    def counted(self, number):
        counts["encodings"] += 1
        return number


def counting(app):
    """Counts frames by identity, since one that was built again would be another object."""
    recent = collections.OrderedDict()  # Holds them, so that no id is used twice.

    async def counted(scope, receive, send):
        async def sending(message):
            if text := message.get("text"):
                counts["sends"] += 1
                if id(text) not in recent:
                    counts["frames"] += 1
                    recent[id(text)] = text
                    if len(recent) > 1000:
                        recent.popitem(last=False)
            await send(message)

        if scope.get("path") != "/counts":
            return await app(scope, receive, sending)
        await JSONResponse(counts)(scope, receive, send)
        return counts.clear()

    return counted


def run_host(db, port):
    host = Host(
        {"clerk": clerk},
        settings=HostSettings(db=db, port=port, api_token=TOKEN),
        state=State(Board, initial=Board(number=0)),
        may_write_state=lambda caller, conversation_id: True,
    )
    host.app.add_middleware(counting)
    serve(host)


class Audience:
    """Readers who must each hear every change, in order."""

    def __init__(self, writer, size):
        self.writer, self.size, self.written, self.under_way = writer, size, 0, {}

    async def listen(self, reader):
        expected = 1
        async for frame in reader:
            assert json.loads(frame)["state"]["number"] == expected
            times, heard_by_all = self.under_way[expected]
            times.append(time.perf_counter())
            if len(times) == self.size:
                heard_by_all.set()
            expected += 1

    async def write_for(self, seconds):
        """Writes each change once all have heard the last. Gives every delivery's seconds."""
        delays, end = [], time.perf_counter() + seconds
        while (began := time.perf_counter()) < end:
            number = self.written = self.written + 1
            _, heard_by_all = self.under_way[number] = [], asyncio.Event()
            value = {"number": number, "text": "x" * 1000}
            await self.writer.send(json.dumps({"type": "cf_agent_state", "state": value}))
            await asyncio.wait_for(heard_by_all.wait(), 30)
            delays += [heard - began for heard in self.under_way.pop(number)[0]]
        return delays


async def measure(http, port, size, seconds):
    async def join():
        client = await connect(
            f"ws://127.0.0.1:{port}/v1/conversations/of-{size}/state",
            additional_headers={"authorization": f"Bearer {TOKEN}"},
            proxy=None,
        )
        while json.loads(await client.recv())["type"] != "cf_agent_state":
            pass
        return client

    writer, *readers = clients = [await join() for _ in range(size + 1)]
    audience = Audience(writer, size)
    async with asyncio.TaskGroup() as tasks:
        for reader in readers:
            tasks.create_task(audience.listen(reader))
        await audience.write_for(0.5)
        await http.get("/counts")
        first, delays = audience.written, await audience.write_for(seconds)
        before, began = audience.written, time.perf_counter()
        await asyncio.gather(*(audience.write_for(seconds) for _ in range(IN_FLIGHT)))
        rate = (audience.written - before) / (time.perf_counter() - began)
        counted, changes = (await http.get("/counts")).json(), audience.written - first
        await asyncio.gather(*(client.close() for client in clients))
    each = ", ".join(f"{name} {count / changes:.2f}" for name, count in sorted(counted.items()))
    print(f"Audience of {size:,}: {rate:,.0f} updates/s; {percentiles(delays)}; per change: {each}")


async def main(port, seconds):
    patient = httpx.AsyncHTTPTransport(retries=8)  # Until the host listens.
    async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", transport=patient) as http:
        (await http.get("/readyz", timeout=30)).raise_for_status()
        for size in (1, 100, 1000):
            await measure(http, port, size, seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seconds", type=float, default=5, help="for each figure")
    seconds = parser.parse_args().seconds
    allow_many_sockets()
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        process = multiprocessing.Process(target=run_host, args=[Path(folder, "runs.db"), port])
        process.start()
        try:
            asyncio.run(main(port, seconds))
        finally:
            process.kill()
            process.join()
