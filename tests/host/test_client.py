"""The client, against a real host, with faults put in between."""

import os
import socket
import subprocess
import sys
import time

import pytest
from starlette.responses import JSONResponse, RedirectResponse, Response

from drover import Approve, AssistantText, ConfigError, Deny, Media, RunEnd, RunHandle
from drover.client import ApiError, Client


@pytest.fixture
def client(served):
    return served.client()


def stored_kinds(events):
    return [event.kind for event in events if event.kind != "assistant_delta"]


class Proxy:
    """Answers the next requests with `faults`, each a function like an ASGI app of `app`."""

    def __init__(self):
        self.faults, self.requests = [], []

    def __call__(self, app):
        async def proxy(scope, receive, send):
            if scope["type"] == "http":
                self.requests.append((time.monotonic(), scope["path"], dict(scope["headers"])))
            fault = self.faults.pop(0) if self.faults else passed_on
            await fault(app, scope, receive, send)

        return proxy


async def passed_on(app, *asgi):
    await app(*asgi)


def answer(response):
    return lambda app, *asgi: response(*asgi)


async def lose_the_answer(app, scope, receive, send):
    """The host acts, and the connection breaks in the body."""

    async def head_only(message):
        if message["type"] == "http.response.start":
            await send(message)

    await app(scope, receive, head_only)


def cut_after(count):
    """The stream breaks after this many events, in the middle of the next."""

    async def cut(app, scope, receive, send):
        body = bytearray()

        async def keep(message):
            body.extend(message.get("body", b""))

        await app(scope, receive, keep)
        frames = [frame for frame in bytes(body).split(b"\n\n") if b"data:" in frame]
        await Response(b"\n\n".join(frames[: count + 1])[:-5])(scope, receive, send)

    return cut


@pytest.fixture
def proxied(serve):
    proxy = Proxy()
    return proxy, serve(wrap=proxy)


def test_a_handle_is_a_run_handle_with_typed_events_for_every_reader(client):
    text = "Line\u2028and\r\n\ndata: more \x00 \U0001f40e"
    handle = client.submit("desk", text)
    events = list(handle.events)
    assert isinstance(handle, RunHandle)
    assert stored_kinds(events) == ["run_start", "turn_start", "assistant_text", "usage", "run_end"]
    assert [event.text for event in events if isinstance(event, AssistantText)] == [text]
    assert list(handle.events) == events
    result = handle.result.wait()
    assert (result.unwrap(), result.turns, result.usage) == (text, 1, events[-1].usage)
    assert result.messages[-1].text == text


def test_it_works_on_any_event_loop(client, on_loop):
    async def main():
        handle = await client.aio.submit("typed", {"order_id": "A17", "cents": 5})
        events = [event async for event in handle.events]
        return events[-1], await handle.result, await client.aio.get_run(handle.run_id)

    end, result, view = on_loop(main)
    assert isinstance(end, RunEnd)
    assert result.output == view.output == {"order_id": "A17", "cents": 5}


def test_attachments_reach_the_run(client):
    image = Media.from_bytes(b"\x89PNG", "image/png", name="a.png")
    result = client.submit("desk", "Look.", attachments=[image]).result.wait()
    assert result.messages[0].media == (image,)


def test_a_key_gives_the_same_run_even_with_no_conversation_id(client):
    first, again = (client.submit("desk", "Pay.", idempotency_key="order 17") for _ in "12")
    assert first.run_id == again.run_id != client.submit("desk", "Pay.").run_id
    with pytest.raises(ApiError) as refused:
        client.submit("desk", "Pay twice.", idempotency_key="order 17")
    assert (refused.value.tag, refused.value.status) == ("IdempotencyError", 409)


@pytest.mark.parametrize("name", ["a..b", "a?b#c", "50% é"])
def test_any_conversation_id_stays_one_id(client, name):
    handle = client.submit("desk", "Hi.", conversation_id=name)
    handle.result.wait()
    assert [run.run_id for run in client.list_runs(conversation_id=name).runs] == [handle.run_id]
    assert client.export_conversation(name)["conversation_id"] == name
    assert [client.delete_conversation(name) for _ in "12"] == [True, False]


def test_a_resume_gives_the_events_from_there_and_an_attach_gives_them_all(client):
    paused = client.submit("desk", "refund A17").result.wait()
    assert paused.run_id in [run.run_id for run in client.list_runs(["paused", "quota"]).runs]
    handle = client.resume(paused.run_id, {paused.pending[0].call_id: Deny("Too much.")})
    assert [event.resumed for event in handle.events if event.kind == "run_start"] == [True]
    assert "Too much." in handle.result.wait().unwrap()
    kinds = stored_kinds(client.attach(paused.run_id).events)
    assert (kinds.count("run_start"), kinds.count("run_end"), kinds[-1]) == (2, 1, "run_end")
    [end] = client.attach(paused.run_id, client.get_run(paused.run_id).cursor).events
    assert end.status == "success"


@pytest.mark.parametrize(("stop", "status"), [("abort", "cancelled"), ("pause", "paused")])
def test_a_handle_stops_its_run(served, client, stop, status):
    input, name = served.desk.held("ponder")
    handle = client.submit("desk", input)
    assert served.desk.reached[name].wait(30)
    with pytest.raises(TimeoutError):
        handle.result.wait(0.01)
    getattr(handle, stop)()
    assert handle.result.wait().status == status


@pytest.mark.integration
def test_an_abort_arrives_even_if_the_program_ends_at_once(served, client):
    handle = client.submit("desk", served.desk.held()[0])
    program = (
        "import asyncio, sys; from drover.client import Client\n"
        "async def main(): Client(sys.argv[1]).attach(sys.argv[2]).abort()\n"
        "asyncio.run(main()); assert not {'starlette', 'uvicorn'} & set(sys.modules)"
    )
    env = os.environ | {"DROVER_API_TOKEN": served.TOKEN}
    subprocess.run([sys.executable, "-c", program, served.url, handle.run_id], env=env, check=True)
    assert client.get_run(handle.run_id).status == "cancelled"


def test_a_resume_that_meets_drift_gives_a_pause_that_names_it(serve):
    before = serve(prompt="Old.")
    paused = before.client().submit("desk", "refund A17").result.wait()
    before.stop()
    client = serve(prompt="New.").client()
    handle = client.resume(paused.run_id, {paused.pending[0].call_id: Approve()})
    *_, end = handle.events
    assert end.status == handle.result.wait().status == "paused"
    assert "prompt" in end.error.message
    assert client.resume(paused.run_id, accept_drift=True).result.wait().unwrap() == "Done: A17"


def test_the_safety_stop_is_set_and_lifted(serve):
    client = serve().client()
    client.set_safety_stop("A bad prompt.")
    assert client.get_safety_stop() == "A bad prompt."
    client.set_safety_stop(None)
    assert client.get_safety_stop() is None


def test_a_stop_that_is_meant_for_one_conversation_does_not_stop_a_host(serve):
    client = serve().client()
    with pytest.raises(ApiError, match="one safety stop"):
        client.set_safety_stop("A bad prompt.", conversation_id="desk-1")
    assert client.get_safety_stop() is None


def test_a_lost_admission_is_sent_again_with_the_same_key(proxied):
    proxy, served = proxied
    proxy.faults += [lose_the_answer, answer(Response("Bad gateway", 502))]
    handle = served.client().submit("desk", "Pay.")
    [key] = {headers[b"idempotency-key"] for *_, headers in proxy.requests}
    assert key and len(proxy.requests) == 3
    assert [run.run_id for run in served.client().list_runs().runs] == [handle.run_id]


def test_a_lost_resume_is_not_sent_again(proxied):
    proxy, served = proxied
    client = served.client()
    paused = client.submit("desk", "refund A17").result.wait()
    proxy.faults.append(lose_the_answer)
    with pytest.raises(ApiError, match="may have acted"):
        client.resume(paused.run_id, {paused.pending[0].call_id: Approve()})
    assert client.attach(paused.run_id).result.wait().unwrap() == "Done: A17"


def test_a_resume_goes_on_a_new_connection_since_the_host_may_be_closing_an_idle_one(proxied):
    proxy, served = proxied
    client, ports = served.client(), []

    async def note_port(app, scope, *asgi):
        ports.append(scope["client"][1])
        await app(scope, *asgi)

    paused = client.submit("desk", "refund A17").result.wait()
    proxy.faults += [note_port] * 3
    client.get_run(paused.run_id)
    client.get_run(paused.run_id)
    client.resume(paused.run_id, {paused.pending[0].call_id: Approve()})
    assert ports[0] == ports[1] != ports[2]


def test_retry_after_is_honoured_while_patience_lasts(proxied):
    proxy, served = proxied
    body = {"error": {"tag": "OverloadedError", "message": "Full."}}
    proxy.faults += [answer(JSONResponse(body, 429, {"Retry-After": s})) for s in ("600", "0.3")]
    with pytest.raises(ApiError, match="OverloadedError: Full"):
        served.client().submit("desk", "Hi.")
    served.client().submit("desk", "Hi.")
    _, refused, admitted = (at for at, *_ in proxy.requests)
    assert admitted - refused >= 0.3


def test_a_stream_that_keeps_breaking_has_no_gap_or_repeat(proxied):
    proxy, served = proxied
    client = served.client()
    paused = client.submit("desk", "refund A17").result.wait()
    client.resume(paused.run_id, {paused.pending[0].call_id: Approve()}).result.wait()
    whole = list(client.attach(paused.run_id).events)

    # Each cut is followed by a look at the run. The first falls just after the pause's `run_end`.
    pause = stored_kinds(whole).index("approval_requested") + 2
    proxy.faults += [cut_after(pause), passed_on, answer(Response("", 503)), cut_after(2)]
    assert list(client.attach(paused.run_id).events) == whole
    assert not proxy.faults


AGENTS = """
import os, anyio
from drover import AgentSpec, static_registry, tool
from drover.testing import ScriptedModel, call

@tool(idempotent=True)
async def work() -> str:
    await anyio.sleep(float(os.environ["SECONDS_OF_WORK"]))
    return "Done."

def reply(request):
    last = request.messages[-1]
    return last.content if last.role == "tool" else call("work")

agents = static_registry({"a": AgentSpec(id="a", model=ScriptedModel(reply), tools=[work])})
"""


@pytest.mark.integration
def test_a_handle_outlives_a_host_that_is_killed(tmp_path):
    (tmp_path / "app.py").write_text(AGENTS)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    token = "a-token-for-this-test"

    def start(seconds):
        command = [
            "-m",
            "drover.cli",
            "serve",
            "app:agents",
            "--db",
            "runs.db",
            "--port",
            str(port),
        ]
        env = os.environ | {"DROVER_API_TOKEN": token, "SECONDS_OF_WORK": str(seconds)}
        hosts.append(subprocess.Popen([sys.executable, *command], cwd=tmp_path, env=env))

    hosts = []
    try:
        start(600)
        with Client(f"http://127.0.0.1:{port}", token) as client:
            handle = client.submit("a", "Go.")
            next(event for event in handle.events if event.kind == "tool_call_start")
            hosts[0].kill()
            hosts[0].wait()
            start(0)
            assert handle.result.wait(60).unwrap() == "Done."
            replay = stored_kinds(client.attach(handle.run_id).events)
            assert stored_kinds(handle.events) == replay
            assert (replay.count("run_start"), replay.count("run_end")) == (2, 1)
    finally:
        for host in hosts:
            host.kill()
            host.wait()


def test_a_run_that_cannot_be_followed_gives_a_result_and_does_not_raise(served, client):
    running = client.submit("desk", served.desk.held()[0])
    assert not running.result.done()
    client.close()
    for handle, cause in [
        (running, "closed"),
        (client.attach("missing"), "NotFoundError"),
        (served.client("wrong").attach(running.run_id), "AuthenticationError"),
    ]:
        assert cause in handle.result.wait().error.message
        assert [event.kind for event in handle.events][-2:] == ["error", "run_end"]
    assert client.cancel_run(running.run_id).status == "cancelled"


def test_a_host_out_of_reach_is_an_error_that_gives_the_key():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        client = Client(f"http://127.0.0.1:{deaf.getsockname()[1]}", "t", patience=0.1)
        with pytest.raises(ApiError, match=r"UnavailableError: .*idempotency_key='key_"):
            client.submit("desk", "Hi.")


def test_the_token_follows_no_redirect_and_shows_nowhere(proxied):
    proxy, served = proxied
    proxy.faults.append(answer(RedirectResponse(f"{served.url}/elsewhere")))
    with pytest.raises(ApiError, match="Redirects are not followed"):
        served.client().list_runs()
    assert len(proxy.requests) == 1
    assert served.TOKEN not in repr(served.client())
    for url, token in [(served.url, "secret\r\nx: y"), ("http://me:secret@127.0.0.1", "t")]:
        with pytest.raises(ConfigError) as refused:
            Client(url, token)
        assert "secret" not in str(refused.value)


def test_bad_arguments_are_refused_with_their_name(client):
    for cause, attempt in {
        "idempotency_key": lambda: client.submit("desk", "Hi.", idempotency_key=""),
        "slash": lambda: client.submit("desk", "Hi.", conversation_id="a/b"),
        "JSON": lambda: client.submit("desk", object()),
        "decisions": lambda: client.resume("run", {"call": True}),
        "cursor": lambda: client.attach("run", -1),
        "URL": lambda: Client("127.0.0.1:8000"),
    }.items():
        with pytest.raises(ConfigError, match=cause):
            attempt()
