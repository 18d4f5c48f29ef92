"""The host's API, through the ingress and a conversation's object."""

import contextlib
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from real_programs import npm_install  # noqa: F401
from shop_floor import TOKEN, Talk, open_shop, until
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from drover import Approve
from drover.client import Client

EXAMPLE = Path(__file__).parents[2] / "examples" / "cloudflare" / "agents.py"
NOTES = """
from drover import AgentSpec
from drover.state import State

agent = AgentSpec(id="unused", model="anthropic:claude-sonnet-4-6")
state = State(tuple[int, str], initial=(-1, ""))
may_write_state = lambda caller, conversation_id: True
"""


@pytest.fixture(scope="module")
def server(workerd):
    return open_shop(workerd)


@pytest.fixture
def talk(server):
    return Talk(server)


def refusal(response):
    return response.status_code, response.json()["error"]["tag"]


def test_the_example_runs_with_drovers_client(workerd):
    server = workerd(f"{EXAMPLE}:support", env={"DROVER_API_TOKEN": TOKEN})
    with Client(server.url, TOKEN) as client:
        paused = client.submit("support", "Refund order 17", conversation_id="desk-1").result.wait()
        decisions = {call.call_id: Approve() for call in paused.pending}
        result = client.resume(paused.run_id, decisions=decisions).result.wait()
    assert result.unwrap() == "Order 17 was refunded at desk-1."


def test_probes_and_the_document_need_no_token(server):
    assert server.http.get("/livez").json() == {"live": True}
    assert server.http.get("/readyz").json() == {"ready": True, "class": "DC"}
    paths = server.http.get("/openapi.json").json()["paths"]
    assert "/metrics" not in paths and "/v1/conversations/{conversation_id}/backup" in paths
    assert refusal(server.http.get("/metrics")) == (404, "NotFoundError")


def test_events_are_live_and_a_subagent_is_in_its_roots_object(talk):
    run_id = talk.submit("wait 1; task pay a")
    events = talk.events(run_id)
    assert "".join(e["text"] for e in events if e["kind"] == "assistant_delta").endswith("did a")
    [child] = {event["run_id"] for event in events} - {run_id}
    assert talk.run(child)["parent_run_id"] == run_id
    assert len(talk.notes("incarnation")) == 1
    until(lambda: f'"run_id": "{run_id}", "status": "success"' in talk.server.log())


def test_a_refused_caller_wakes_no_object(talk):
    forged = json.dumps({"caller": {"tenant": None, "principal": "x", "role": "admin"}})
    unknown = talk.offer("pay a", token="nobody", headers={"drover-pass": forged})
    assert refusal(unknown) == (401, "AuthenticationError")
    other_site = {"origin": "https://elsewhere.example", "authorization": ""}
    assert refusal(talk.offer("pay a", headers=other_site)) == (403, "ForbiddenError")
    foreign = talk.ask("GET", f"{talk.path}/export?tenant=other")
    assert refusal(foreign) == (403, "ForbiddenError")
    assert not talk.notes("incarnation")


def test_callers_reach_only_what_is_theirs(talk):
    run_id = talk.submit("refund a", token="acme.bob.user", params={"tenant": "other"})
    [pending] = talk.finish(run_id)["pending"]
    admin = json.dumps({"caller": {"tenant": None, "principal": "x", "role": "admin"}})
    for token in ("acme.eve.user", "other.bob.operator"):
        seen = talk.ask("GET", f"runs/{run_id}", token, {"drover-pass": admin})
        assert refusal(seen) == (404, "NotFoundError")
    body = {"decisions": {pending["call_id"]: {"verdict": "approve"}}}
    own = talk.ask("POST", f"runs/{run_id}/resume", "acme.bob.user", json=body)
    assert refusal(own) == (403, "ForbiddenError")
    assert refusal(talk.ask("GET", f"{talk.path}/backup")) == (403, "ForbiddenError")
    talk.submit("pay a", token="other.bob.user")  # The same name, in another tenant.
    assert [run["run_id"] for run in talk.runs()] == [run_id]


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "runs", 400),
        ("GET", "safety-stop", 400),
        ("GET", "runs/nonsense", 404),
        ("POST", f"runs/run_{'0' * 24}_{'0' * 24}/abort", 404),
        ("GET", "conversations/none/export", 404),
        ("GET", "conversations/%FF/export", 400),
        ("GET", f"conversations/{'x' * 200}/export", 400),
        ("GET", "conversations/none/submissions", 405),
        ("GET", "nothing", 404),
    ],
)
def test_a_bad_request_is_a_typed_error(talk, method, path, status):
    assert refusal(talk.ask(method, path))[0] == status


def test_bodies_and_queues_are_bounded_for_each_conversation(server, talk):
    assert refusal(talk.offer("x" * 200_000)) == (413, "TooLargeError")
    for key in "123":
        talk.submit("refund a", key)
    assert refusal(talk.offer("refund a", "4")) == (429, "OverloadedError")
    Talk(server).submit("pay a")
    talk.until_idle()  # Runs that wait behind a paused one keep no alarm.


def test_pause_resume_abort_and_delete(talk):
    first, second = talk.submit("wait 2; wait 600"), talk.submit("pay a", "2")
    until(lambda: talk.notes("waiting"))
    assert talk.ask("POST", f"runs/{first}/pause").status_code == 202
    talk.until_idle()
    assert talk.run(first)["status"] == "paused"
    assert talk.resume(first).status_code == 202
    until(lambda: len(talk.notes("waiting")) == 2)
    assert talk.ask("POST", f"runs/{first}/abort").json()["status"] == "cancelled"
    assert talk.finish(second)["status"] == "success"
    assert talk.ask("DELETE", talk.path).status_code == 204
    assert talk.runs() == []


def test_a_safety_stop_holds_one_conversation_until_it_is_lifted(talk):
    where = {"conversation_id": talk.name, "tenant": "acme"}
    client = Client(talk.server.url, TOKEN)
    client.set_safety_stop("Wait.", **where)
    assert client.get_safety_stop(**where) == "Wait."
    assert client.get_safety_stop(conversation_id="another", tenant="acme") is None
    run_id = talk.submit("pay a")
    talk.until_idle()
    assert talk.run(run_id)["status"] == "queued"
    client.set_safety_stop(None, **where)
    assert talk.finish(run_id)["status"] == "success"


def test_bindings_are_values_or_layers_of_one_incarnation(server):
    plain, layer = Talk(server, "plain"), Talk(server, "layer")
    assert plain.finish(plain.submit("till x"))["output"] == "Done: a value"
    output = layer.finish(layer.submit("till x"))["output"]
    [(_, producer_id)] = layer.notes("incarnation")
    assert output == f"Done: acme {layer.name} {producer_id} seven"


def test_bindings_replace_the_platforms_clock_and_fetch(server):
    talk = Talk(server, "stack")
    run = talk.finish(talk.submit("get http://127.0.0.1/mocked"))
    assert "canned" in run["output"] and run["created_at"] == 1000
    assert "canned" in talk.finish(talk.submit("Hello.", "2", agent="claude"))["error"]["message"]


def test_faulty_bindings_are_told_to_the_log_and_not_to_the_caller(server):
    assert refusal(Talk(server, "broken").offer("pay a")) == (500, "InternalError")
    assert "bindings must be" in server.log()


def socket_to(talk, token, query="", **options):
    url = f"{talk.server.url.replace('http', 'ws')}/v1/{talk.path}/state{query}"
    return connect(url, subprotocols=["drover", f"bearer.{token}"], proxy=None, **options)


def heard(socket):
    frame = json.loads(socket.recv(60))
    return frame.get("state") or frame.get("error") or frame["type"]


def test_state_is_shared_by_sockets_and_tools(talk):
    with contextlib.ExitStack() as stack:
        writer, reader = (
            stack.enter_context(socket_to(talk, f"acme.{name}.operator"))
            for name in ("ann", "reader")
        )
        for socket in (writer, reader):
            assert [heard(socket), heard(socket)] == ["cf_agent_identity", {"count": 0}]
        frame = json.dumps({"type": "cf_agent_state", "state": {"count": 1}})
        writer.send(frame.encode())
        assert heard(reader) == {"count": 1}
        reader.send(frame)
        assert [heard(reader), heard(reader)] == ["Connection is readonly", {"count": 1}]
        talk.submit("add 10")
        assert heard(writer) == heard(reader) == {"count": 11}


def test_a_slow_reader_misses_old_states_and_gets_the_last(workerd, tmp_path):
    (tmp_path / "notes.py").write_text(NOTES)
    talk = Talk(workerd(f"{tmp_path}/notes.py:agent", env={"DROVER_API_TOKEN": TOKEN}))
    with (
        socket_to(talk, TOKEN, max_queue=1, compression=None) as slow,
        socket_to(talk, TOKEN, "?echo=true", compression=None) as writer,
    ):
        for socket in (slow, writer):
            assert [heard(socket), heard(socket)] == ["cf_agent_identity", [-1, ""]]
        for number in range(150):
            writer.send(json.dumps({"type": "cf_agent_state", "state": [number, "x" * 2**18]}))
            assert heard(writer)[0] == number
        numbers = list(iter(lambda: heard(slow)[0], 149))
    assert numbers == sorted(numbers) and len(numbers) < 100


def test_a_blocking_state_method_says_what_to_use(talk):
    assert "ConfigError" in talk.finish(talk.submit("peek x"))["output"]
    assert "await state.aio.get()" in talk.server.log()


def test_httpxs_own_transport_says_what_to_use(talk):
    talk.finish(talk.submit(f"dial {talk.server.url}/livez"))
    assert "There are no sockets here" in talk.server.log()


@pytest.mark.parametrize(("token", "code"), [("nobody", 4401), ("acme.eve.user", 4404)])
def test_a_refused_socket_gets_a_close_code(talk, token, code):
    talk.submit("pay a")
    with socket_to(talk, token) as socket, pytest.raises(ConnectionClosed) as closed:
        socket.recv(60)
    assert closed.value.rcvd.code == code


def test_only_a_page_on_the_same_site_gets_a_socket(talk):
    with socket_to(talk, "acme.ann.operator", origin=talk.server.url) as socket:
        assert heard(socket) == "cf_agent_identity"
    with pytest.raises(InvalidStatus, match="403"):
        socket_to(talk, "acme.ann.operator", origin="https://elsewhere.example").__enter__()


def test_the_real_agent_client_reads_and_writes_the_state(talk, npm_install):  # noqa: F811
    packages = npm_install("agents@0.36.0", "ws@8.23.4")
    source = Path(__file__).parents[1] / "integration" / "agent_client.mjs"
    address = talk.server.url.removeprefix("http://")
    command = ["node", shutil.copy(source, packages.parent), address, f"v1/{talk.path}/state"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "acme.ann.operator"], **pipes) as node:
        try:
            hears = map(json.loads, node.stdout)
            assert [next(hears), next(hears)] == [["server", {"count": 0}], ["ready", {"count": 0}]]
            print('{"count": 1}', file=node.stdin, flush=True)
            assert next(hears) == ["client", {"count": 1}]
            with socket_to(talk, "acme.reader.operator") as reader:
                while heard(reader) != {"count": 1}:
                    pass
            talk.submit("add 10")
            assert next(hears) == ["server", {"count": 11}]
        finally:
            node.kill()
