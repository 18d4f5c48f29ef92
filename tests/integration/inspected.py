"""Agents for the inspector's tests, and the two things that serve it."""

import contextlib
import os
import socket
import subprocess
import sys
import threading

import anyio
import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount

from drover import AgentSpec, ModelResponse, SqliteStorage, Text, Usage, run_agent, tool
from drover.host import Caller, Host, HostSettings
from drover.testing import ScriptedModel, call


class Gate(threading.Event):
    async def passed(self):
        while not self.is_set():
            await anyio.sleep(0.01)


class Hesitant:
    """A model that stops before its answer, and in the middle of it, until a gate opens."""

    name = "scripted:hesitant"

    def __init__(self):
        self.may_begin, self.may_end = Gate(), Gate()

    async def respond(self, request, deltas):
        await self.may_begin.passed()
        deltas.text("First half")
        await self.may_end.passed()
        deltas.text(", second half.")
        return ModelResponse([Text("First half, second half.")], usage=Usage(1, 1))


@tool(needs_approval=True)
def refund(account: int, note: str = "") -> str:
    return f"Refunded {account}."


def charge(cents: int) -> str:
    os._exit(0)


def echo(text: str) -> str:
    return text


def calling(*calls, id="desk", tools=(refund, charge, echo), **options):
    """An agent that makes these calls at once, and answers with the last one's result."""

    def reply(request):
        last = request.messages[-1]
        return f"Done: {last.content}" if last.role == "tool" else list(calls)

    return AgentSpec(id=id, model=ScriptedModel(reply), tools=tools, **options)


@contextlib.contextmanager
def drover_ui(path):
    """Gives the link that `drover ui` prints."""
    command = [sys.executable, "-m", "drover.cli", "ui", "--db", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def tab_to(page, label):
    for _ in range(30):
        if page.evaluate("document.activeElement.textContent") == label:
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab does not reach {label!r}.")


def by_role(connection):
    role = connection.headers.get("authorization", "").removeprefix("Bearer ")
    return Caller("shop", f"the-{role}", role) if role in ("user", "operator") else None


@contextlib.contextmanager
def mounted_host(spec, storage, port=0):
    """Gives the URL of a host under a prefix. A token is the name of a role."""
    settings = HostSettings(drain_seconds=0)
    host = Host({spec.id: spec}, storage=storage, authenticate=by_role, settings=settings)
    app = Starlette(routes=[Mount("/agents", host.app)], lifespan=host.lifespan)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", port)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/agents"
        finally:
            server.should_exit = True
            thread.join()


if __name__ == "__main__":  # A process that dies in the middle of a call.
    spec = calling(call("charge", cents=900))
    run_agent(spec, "Renew.", storage=SqliteStorage(sys.argv[1]), run_id="crashed").result.wait()
