"""The WebSocket side, on a real server."""

import contextlib
import json
import queue
import socket
import subprocess
import sys
import threading
import time

import pytest
import uvicorn
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from drover import AgentSpec, ConfigError, MemoryStorage, Service, SqliteStorage, ToolError
from drover.client import ApiError, Client
from drover.host import Caller, Host, HostSettings
from drover.state import State
from drover.state.frames import MAX_FRAME_BYTES
from drover.testing import ScriptedModel, call

ANN, BOB, OPERATOR = "acme.ann.user", "acme.bob.user", "acme.op.operator"
Words = list[str] | set[int]


def add(words: Service[State[Words]]) -> str:
    return str(words.update(lambda old: [*old, "tool"]))


def validate(words, source):
    if "rude" in words:
        raise ValueError("That is rude.")
    if "long" in words:
        raise ToolError("That is too long.")
    if "fault" in words:
        raise KeyError("a secret")


def authenticate(connection):
    parts = connection.headers.get("authorization", "").removeprefix("Bearer ").split(".")
    return Caller(*parts) if len(parts) == 3 else None


def reply(request):
    return "Done." if request.messages[-1].role == "tool" else call("add")


class Browser:
    def __init__(self, socket):
        self.socket = socket

    def frame(self):
        return json.loads(self.socket.recv(30))

    def state(self):
        frame = self.frame()
        assert frame["type"] == "cf_agent_state", frame
        return frame["state"]

    def write(self, state):
        self.socket.send(json.dumps({"type": "cf_agent_state", "state": state}))

    def refusal(self):
        """Its reason, and the state that takes the place of the client's."""
        frame = self.frame()
        assert frame["type"] == "cf_agent_state_error", frame
        return frame["error"], self.state()

    def close_code(self):
        with pytest.raises(ConnectionClosed) as closed:
            self.frame()
        return closed.value.rcvd.code


class Site:
    def __init__(self, closing, path, on_change=None, may_write=lambda caller, id: id != "locked"):
        self._closing = closing
        self.storage = closing.enter_context(SqliteStorage(path))
        self.words = State(Words, initial=[], validate=validate, on_change=on_change)
        host = Host(
            {"agent": AgentSpec(id="agent", model=ScriptedModel(reply), tools=[add])},
            storage=self.storage,
            settings=HostSettings(drain_seconds=0, origins=["https://shop.example"]),
            authenticate=authenticate,
            state=self.words,
            may_write_state=may_write,
        )
        listener = closing.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.address = listener.getsockname()
        self.url = f"http://127.0.0.1:{self.address[1]}"
        config = uvicorn.Config(host.app, log_config=None, ws="websockets-sansio")
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=[[listener]], daemon=True)
        self._thread.start()
        closing.callback(self.stop)
        while not self._server.started:
            assert self._thread.is_alive()
            time.sleep(0.005)

    def stop(self):
        self._server.should_exit = True
        self._thread.join()

    def state(self, id, tenant="acme"):
        return self.words.of(self.storage, id, tenant=tenant, owner="ann")

    def client(self, token=ANN):
        return self._closing.enter_context(Client(self.url, token))

    def dial(self, id, token=ANN, query="", **options):
        url = f"ws://127.0.0.1:{self.address[1]}/v1/conversations/{id}/state?{query}"
        offered = ["drover", f"bearer.{token}"] if token else None
        made = connect(url, subprotocols=offered, proxy=None, compression=None, **options)
        return Browser(self._closing.enter_context(made))

    def join(self, id, *how, sees=(), **options):
        browser = self.dial(id, *how, **options)
        assert browser.frame().items() >= {"type": "cf_agent_identity", "name": id}.items()
        assert browser.state() == list(sees)
        return browser


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Shared, so each test has conversations of its own."""
    with contextlib.ExitStack() as closing:
        yield Site(closing, tmp_path_factory.mktemp("state") / "runs.db")


@pytest.fixture
def serve(tmp_path):
    with contextlib.ExitStack() as closing:
        yield lambda **options: Site(closing, tmp_path / "runs.db", **options)


def test_a_clients_change_goes_to_the_others_and_the_servers_to_all(site):
    site.state("all").set(["first"])
    writer, other = (site.join("all", sees=["first"]) for _ in range(2))
    writer.write(["client"])
    assert other.state() == site.state("all").get() == ["client"]
    site.state("all").set(["server"])
    assert writer.state() == other.state() == ["server"]


def test_a_sender_is_told_if_it_asks_or_if_its_value_was_altered(site):
    asking, plain = site.join("echo", ANN, "echo=true"), site.join("altered")
    asking.write(["mine"])
    assert asking.state() == ["mine"]
    plain.write([1, 1])
    assert plain.state() == [1]


def test_racing_clients_that_ask_for_echoes_end_with_what_is_stored(site):
    browsers = [site.join("race", ANN, "echo=true") for _ in range(3)]
    for n, browser in enumerate(browsers):
        browser.write([str(n)])
        browser.socket.send("{")  # Its refusal shows that the write is over.
    shown = [[str(n)] for n in range(3)]
    for n, browser in enumerate(browsers):
        while "state" in (frame := browser.frame()):
            shown[n] = frame["state"]
        browser.state()
    stored = site.state("race").get()
    site.state("race").set(["end"])
    for n, browser in enumerate(browsers):
        while (state := browser.state()) != ["end"]:
            shown[n] = state
    assert shown == [stored] * 3


def test_a_tools_change_reaches_its_conversations_clients(site):
    browser = site.join("tools")
    result = site.client().submit("agent", "Go", conversation_id="tools").result.wait(30)
    assert result.status == "success"
    assert browser.state() == site.state("tools").get() == ["tool"]


def test_a_change_by_another_process_arrives(site):
    browser = site.join("far")
    program = """
import sys, drover, drover.state
state = drover.state.State(list[str], initial=[])
state.of(drover.SqliteStorage(sys.argv[1]), "far", tenant="acme", owner="ann").set(["far"])
"""
    subprocess.run([sys.executable, "-c", program, site.storage.path], check=True)
    assert browser.state() == ["far"]


def test_clients_are_read_only_unless_the_host_allows_more(site, serve):
    for host, id in ((site, "locked"), (serve(may_write=None), "c")):
        browser = host.join(id, OPERATOR)
        browser.write(["mine"])
        assert browser.refusal() == ("Connection is readonly", [])
        assert host.state(id).get() == []


def test_a_bad_write_gets_the_error_frame_and_reaches_nobody(site):
    writer, other = site.join("bad"), site.join("bad")
    start = '{"type": "cf_agent_state"'
    for frame, reason in {
        start + ', "state": 3}': "does not fit",
        start + ', "state": ["rude"]}': "That is rude.",
        start + ', "state": ["long"]}': "That is too long.",
        start + ', "state": ["fault"]}': "State update rejected",
        start + ', "state": NaN}': "not JSON",
        start + ', "state": [1e999]}': "does not fit",
        start + ', "state": ["\\ud800"]}': "not JSON",
        start + "}": "has no state",
        "[" * 5000: "not JSON",
        b"\xff": "not JSON",
    }.items():
        writer.socket.send(frame)
        told, state = writer.refusal()
        assert reason in told and "secret" not in told and state == []
    writer.socket.send('{"type": "rpc"}')
    writer.write(["good"])
    assert other.state() == ["good"]


def test_the_hook_runs_afterwards_and_can_neither_block_nor_undo(serve, caplog):
    heard, released = queue.Queue(), threading.Event()

    def on_change(words, source, conversation_id):
        released.wait(30)
        heard.put((words, getattr(source, "principal", source), conversation_id))
        raise RuntimeError("The hook failed.")

    site = serve(on_change=on_change)
    writer, other = site.join("c"), site.join("c")
    writer.write(["client"])
    assert other.state() == ["client"]
    site.state("c").set(["server"])
    assert other.state() == ["server"] and heard.empty()
    released.set()
    site.stop()
    assert list(heard.queue) == [(["client"], "ann", "@acme/c"), (["server"], "server", "@acme/c")]
    assert site.state("c").get() == ["server"] and "on_change failed" in caplog.text


def test_a_socket_needs_credentials(site):
    assert site.dial("c", None).close_code() == site.dial("c", "wrong").close_code() == 4401
    assert site.dial("c", None, f"token={ANN}").close_code() == 4401
    assert site.dial("x" * 121).close_code() == 4400
    site.join("c", None, additional_headers={"Authorization": f"Bearer {ANN}"})


def test_a_state_is_its_owners_and_its_tenants(site):
    early, owner = site.join("own", BOB), site.join("own")
    owner.write(["private"])
    assert early.close_code() == site.dial("own", BOB).close_code() == 4404
    site.join("own", OPERATOR, sees=["private"])
    site.join("own", "other.ann.operator")
    assert site.dial("own", "other.ann.operator", "tenant=acme").close_code() == 4403
    site.join("own", "other.root.admin", "tenant=acme", sees=["private"])
    with pytest.raises(ApiError, match="someone else's"):
        site.client(BOB).submit("agent", "Go", conversation_id="own")


def test_only_known_origins_may_connect(site):
    for origin in (site.url, "https://shop.example"):
        site.join("c", origin=origin)
    for origin in ("https://other.example", "null"):
        with pytest.raises(InvalidStatus, match="403"):
            site.dial("c", origin=origin)


def test_a_frame_that_is_too_large_closes_the_socket(site):
    browser = site.join("large")
    browser.write(["x" * MAX_FRAME_BYTES])
    assert browser.close_code() == 1009 and site.state("large").get() == []


def test_a_client_that_does_not_read_holds_up_nobody_and_skips_to_the_latest(site):
    narrow = socket.socket()
    narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65_536)
    narrow.connect(site.address)
    slow, quick = site.join("slow", sock=narrow, max_queue=1), site.join("slow")
    for n in range(24):
        site.state("slow").set([str(n), "x" * 1_000_000])
        assert quick.state()[0] == str(n)
    seen = []
    while 23 not in seen:
        seen.append(int(slow.state()[0]))
    assert seen == sorted(seen) and len(seen) < 24


def test_deleting_a_conversation_takes_its_clients_back_to_the_initial_value(site):
    site.state("gone").set(["old"])
    browser = site.join("gone", sees=["old"])
    site.client(OPERATOR).delete_conversation("gone")
    assert browser.state() == []
    site.state("gone").set(["new"])
    assert browser.state() == ["new"]


def test_an_unreadable_state_closes_its_sockets_and_is_kept(site):
    browser = site.join("odd")
    number = State(int, initial=0).of(site.storage, "odd", tenant="acme", owner="ann")
    number.set(3)
    assert (browser.close_code(), site.dial("odd").close_code()) == (1011, 1013)
    with pytest.raises(ConnectionClosed) as closed:
        site.dial("odd", BOB).frame()
    assert "odd" not in closed.value.rcvd.reason and number.get() == 3


def test_shutdown_tells_clients_to_come_back_and_the_next_host_has_the_state(serve):
    site = serve()
    site.state("c").set(["kept"])
    browser = site.join("c", sees=["kept"])
    site.stop()
    assert browser.close_code() == 1012
    serve().join("c", sees=["kept"])


def test_a_host_refuses_options_that_cannot_work():
    storage = MemoryStorage()
    for message, options in {
        "state must be a State": {"state": State(int, initial=0).of(storage, "c")},
        "needs a state": {"may_write_state": lambda caller, id: True},
        "may_write_state must be": {"state": State(int, initial=0), "may_write_state": True},
    }.items():
        with pytest.raises(ConfigError, match=message):
            Host({}, storage=storage, authenticate=authenticate, **options)
