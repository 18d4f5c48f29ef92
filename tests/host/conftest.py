"""A real host on a loopback port, with agents that do what their input says."""

import contextlib
import socket
import threading
import time
import uuid
from collections import defaultdict
from dataclasses import dataclass

import anyio
import httpx
import pytest
import uvicorn

from drover import AgentSpec, RunContext, SqliteStorage, static_registry, tool
from drover.client import Client
from drover.host import Caller, Host, HostSettings
from drover.testing import ScriptedModel, call


@dataclass
class Order:
    order_id: str
    cents: int


class Desk:
    """The agents. `hold` waits in a tool, and `ponder` in the model, until `release`."""

    def __init__(self):
        self.refunds = []
        self.reached = defaultdict(threading.Event)
        self._released = set()

        @tool(idempotent=True)
        async def hold(name: str) -> str:
            await self._wait(name)
            return name

        @tool(needs_approval=True)
        def refund(name: str) -> str:
            self.refunds.append(name)
            return name

        def whoami(name: str, context: RunContext) -> str:
            return f"{context.tenant}/{context.principal} {dict(context.meta)}"

        self.tools = [hold, refund, whoami]

    def agents(self, prompt="Help."):
        model = ScriptedModel(self._reply)
        specs = [
            AgentSpec(id="desk", model=model, system_prompt=prompt, tools=self.tools),
            AgentSpec(id="typed", model=model, input_type=Order, output_type=Order),
            AgentSpec(id="lead", model=model, subagents=["lead", "clerk"]),
            AgentSpec(id="clerk", model=model),
        ]
        return static_registry({spec.id: spec for spec in specs})

    def held(self, verb="hold"):
        """An input that waits, and the name that releases it."""
        name = uuid.uuid4().hex
        self.reached[name].clear()
        return f"{verb} {name}", name

    def release(self, name):
        self._released.add(name)

    async def _wait(self, name):
        self.reached[name].set()
        while not {name, "all"} & self._released:
            await anyio.sleep(0.005)

    async def _reply(self, request):
        last = request.messages[-1]
        verb, _, name = last.content.partition(" ")
        if last.role == "tool":
            return f"Done: {last.content}"
        if verb in ("hold", "refund", "whoami"):
            return call(verb, name=name)
        if verb in ("ponder", "flood"):
            await self._wait(name)
            return "one two three" if verb == "ponder" else ("x" * 999 + " ") * 12_000
        return last.content


def by_token(connection):
    """The token is `tenant:principal:role`."""
    parts = connection.headers.get("authorization", "").removeprefix("Bearer ").split(":")
    return Caller(*parts) if len(parts) == 3 else None


class Served:
    """`wrap` puts an ASGI app in front of the host's, as a proxy would be."""

    TOKEN = "the-token-of-this-deployment"

    def __init__(self, path, desk, *, prompt="Help.", wrap=lambda app: app, settings=(), **options):
        self.desk = desk
        self.storage = SqliteStorage(path)
        settings = HostSettings(api_token=self.TOKEN, drain_seconds=0, **dict(settings))
        options.setdefault("authenticate", by_token)
        self.host = Host(desk.agents(prompt), storage=self.storage, settings=settings, **options)
        self._closing = contextlib.ExitStack()
        self._closing.enter_context(self.storage)
        listener = self._closing.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        config = uvicorn.Config(wrap(self.host.app), log_config=None, lifespan="on", ws="none")
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=[[listener]], daemon=True)
        self._thread.start()
        while not self._server.started:
            assert self._thread.is_alive()
            time.sleep(0.005)

    def http(self, token=TOKEN):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        client = httpx.Client(base_url=self.url, headers=headers, timeout=30, verify=False)
        return self._closing.enter_context(client)

    def client(self, token=TOKEN, **options):
        return self._closing.enter_context(Client(self.url, token, **options))

    def stop(self):
        self._server.should_exit = True
        self._thread.join()
        self._closing.close()


@contextlib.contextmanager
def hosts(folder):
    desk, started = Desk(), []

    def serve(**options):
        started.append(Served(folder / "runs.db", desk, **options))
        return started[-1]

    try:
        yield serve
    finally:
        desk.release("all")
        for served in started:
            served.stop()


@pytest.fixture
def serve(tmp_path):
    """Starts hosts, all on one file."""
    with hosts(tmp_path) as serve:
        yield serve


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A host that a module's tests share, each with conversations of its own."""
    with hosts(tmp_path_factory.mktemp("host")) as serve:
        yield serve()


@pytest.fixture
def http(served):
    return served.http()
