"""The real `AgentClient` of npm's `agents`, against `drover serve`. This is the host's module."""

import contextlib
import json
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from pydantic import BaseModel

from drover import AgentSpec, Service
from drover.client import Client
from drover.host import Caller
from drover.state import State
from drover.testing import ScriptedModel, call

pytestmark = pytest.mark.integration


class Counter(BaseModel):
    count: int


def add_ten(counter: Service[State[Counter]]) -> None:
    counter.update(lambda now: Counter(count=now.count + 10))


def reply(request):
    return "Done." if request.messages[-1].role == "tool" else call("add_ten")


def authenticate(connection):
    name = connection.headers.get("authorization", "").removeprefix("Bearer ")
    return Caller("shop", name, "operator") if name in ("writer", "reader") else None


def may_write_state(caller, conversation_id):
    return caller.principal == "writer"


state = State(Counter, initial=Counter(count=0))
spec = AgentSpec(id="counter", model=ScriptedModel(reply), tools=[add_ten])


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Peer:
    def __init__(self, process):
        self._process = process

    def hears(self):
        return tuple(json.loads(self._process.stdout.readline()))

    def sets(self, value):
        print(json.dumps(value), file=self._process.stdin, flush=True)
        assert self.hears() == ("client", value)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    db = tmp_path_factory.mktemp("host") / "runs.db"
    serve = [sys.executable, "-m", "drover.cli", "serve", f"{__file__}:spec"]
    with running(*serve, "--db", db, "--port", "0", stderr=subprocess.PIPE) as host:
        yield next(line for line in host.stderr if "Listening on" in line).split("//")[1].strip()


@pytest.fixture(scope="module")
def program(npm_install):
    packages = npm_install("agents@0.36.0", "ws@8.23.4")
    return shutil.copy(Path(__file__).with_name("agent_client.mjs"), packages.parent)


@pytest.fixture
def conversation():
    return uuid.uuid4().hex


@pytest.fixture
def connect(program, address, conversation):
    def connect(token, *, finds):
        command = ["node", program, address, f"v1/conversations/{conversation}/state", token]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        peer = Peer(stack.enter_context(running(*command, **pipes)))
        assert peer.hears() == ("server", {"count": finds})
        assert peer.hears() == ("ready", {"count": finds})
        return peer

    with contextlib.ExitStack() as stack:
        yield connect


def test_a_write_reaches_the_others_and_a_tool_reaches_all(connect, address, conversation):
    writer, reader = connect("writer", finds=0), connect("reader", finds=0)
    writer.sets({"count": 1})
    assert reader.hears() == ("server", {"count": 1})

    with Client(f"http://{address}", "writer") as client:
        client.submit("counter", "Go.", conversation_id=conversation).result.wait().unwrap()
    # An echo of the writer's own change would have come before this.
    assert writer.hears() == reader.hears() == ("server", {"count": 11})
    connect("reader", finds=11)


@pytest.mark.parametrize(
    ("token", "value", "cause"),
    [("reader", {"count": 1}, "readonly"), ("writer", {"count": "many"}, "count")],
)
def test_a_refused_write_is_an_error_and_changes_nothing(connect, token, value, cause):
    peer = connect(token, finds=0)
    peer.sets(value)
    heard = dict([peer.hears(), peer.hears()])
    assert cause in heard["error"]
    assert heard["server"] == {"count": 0}  # The client had already taken its own value.
    connect("reader", finds=0)
