"""What every HTTP protocol shares: retries, limits, connections and keys."""

import asyncio
import base64
import gc
import gzip
import json
import socket
import subprocess
import sys

import anyio
import httpx
import pytest
import respx
from chat_streams import KEY, delta, fragment, model_at, run, says, start, stream
from mock_provider import MockProvider, Response, sse

from drover import AgentSpec, ConfigError, ModelSettings, OpenAIChatModel, run_agent
from drover.models.http.connecting import proxy_for

OK = says("ok")
HALF = sse(delta(content="half"))


def failure(status, message="No", headers=None, **fields):
    body = json.dumps({"error": {"message": message, **fields}}).encode()
    return Response(body, status, headers or {})


PASSING = {
    "rate limit": failure(429),
    "server fault": Response(b"<html>\xff", 502),
    "nonsense to wait for": failure(503, headers={"retry-after": "soon"}),
    "a date gone by": failure(503, headers={"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}),
    "broken connection": Response(HALF, then="break"),
    "early end": HALF,
    "early end in a call": sse(fragment("f", "{}", index=0)),
    "half an event": HALF + b'data: {"cho',
    "empty": b"",
    "wrong shape": sse({"choices": [3]}),
    "error in the stream": HALF + sse({"error": {"message": "Busy", "type": "server_error"}}),
    "error as the reason": stream(delta(content="half"), finish="error"),
}


@pytest.mark.parametrize("case", PASSING)
def test_what_waiting_can_mend_is_retried(provider, case):
    provider.reply(PASSING[case], OK)
    handle = start(model_at(provider))
    result = handle.result.wait()
    assert (result.output, result.turns, len(result.messages)) == ("ok", 1, 2)
    assert [event.kind for event in handle.events].count("model_retry") == 1
    assert provider.requests[0].json == provider.requests[1].json


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        (failure(400, "Too long", {"x-request-id": "req_7"}), "Too long. Request id: req_7"),
        (failure(401), "Check the API key"),
        (Response(b"{", 401, then="break"), "Check the API key"),
        (failure(402), "credit"),
        (failure(404), "model's name"),
        (failure(429, code="insufficient_quota"), "insufficient_quota"),
        (failure(429, headers={"retry-after": "3600"}), "3600 s"),
        (failure(500, headers={"x-should-retry": "false"}), "HTTP 500"),
    ],
)
def test_what_waiting_cannot_mend_is_final(provider, response, reason):
    error = run(provider, response).error
    assert error.tag == "ModelError" and reason in error.message
    assert len(provider.requests) == 1


@pytest.mark.parametrize("headers", [{"retry-after": "60"}, {"retry-after-ms": "60000"}])
def test_retry_after_sets_a_wait_that_an_abort_cuts(provider, headers):
    provider.reply(failure(429, headers=headers))
    handle = start(model_at(provider))
    assert 60 <= next(e for e in handle.events if e.kind == "model_retry").delay < 70
    handle.abort()
    assert (handle.result.wait(30).status, len(provider.requests)) == ("cancelled", 1)


def test_retries_back_off_and_run_out(provider):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        handle = start(model_at(provider, base_url=url))
        message = handle.result.wait().error.message
    assert url in message and "5 attempts" in message
    delays = [event.delay for event in handle.events if event.kind == "model_retry"]
    assert len(delays) == 4 and delays == sorted(delays)


def test_silence_times_out(provider):
    provider.reply(Response(HALF, then="hang"))
    error = start(model_at(provider, idle_timeout=0.02)).result.wait().error
    assert "sent nothing for 0.02 s" in error.message


def test_a_server_that_never_reads_times_out(provider):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        model = model_at(
            provider, base_url=f"http://127.0.0.1:{deaf.getsockname()[1]}", idle_timeout=0.01
        )
        more_than_buffers_hold = ModelSettings(extra_body={"filler": "x" * 8_000_000})
        spec = AgentSpec(id="a", model=model, settings=more_than_buffers_hold)
        assert "5 attempts" in run_agent(spec, "Hi").result.wait(60).error.message


@pytest.mark.parametrize(
    ("limit", "start_of_body", "filler"),
    [
        ("STREAM_EVENT_BYTES", b"data: ", b"x" * 1024),
        ("STREAM_EVENT_BYTES", b"", b"data: " + b"x" * 1024 + b"\n"),
        ("STREAM_EVENT_BYTES", b"{", b" " * 1024),
        ("RESPONSE_BYTES", b"", sse(delta(content="x" * 1024))),
    ],
    ids=["line", "event", "not streamed", "response"],
)
def test_a_response_beyond_a_limit_is_refused_before_it_ends(
    provider, monkeypatch, limit, start_of_body, filler
):
    monkeypatch.setattr(f"drover_effect.limits.{limit}", 2**20)
    result = run(provider, Response(start_of_body + filler * 1200, then="hang"))
    assert "limit of 1 MiB" in result.error.message and len(provider.requests) == 1


def test_a_large_request_arrives_whole(provider):
    provider.reply(OK)
    text = "x" * 2**20 + "!"
    spec = AgentSpec(id="a", model=model_at(provider), system_prompt=text)
    assert run_agent(spec, "Hi").result.wait().output == "ok"
    assert provider.requests[0].json["messages"][0]["content"] == text


def test_a_compressed_stream_is_read(provider):
    compressed = Response(gzip.compress(OK), headers={"content-encoding": "gzip"})
    assert run(provider, compressed).output == "ok"


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_runs_share_a_connection_that_closes_with_their_loop(provider, backend):
    provider.reply(stream(fragment("unknown")), OK)

    async def main():
        return [(await start(model_at(provider)).result).output for _ in range(2)]

    assert anyio.run(main, backend=backend) == ["ok", "ok"]
    assert [request.connection for request in provider.requests] == [0, 0, 0]
    assert provider.hung_up.acquire(timeout=30)


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_failures_and_aborts_leave_no_connection_or_warning(provider, backend):
    garbled = Response(sse("{"), then="hang")
    provider.reply(failure(500), Response(b"", then="break"), garbled, Response(HALF, then="hang"))

    async def main():
        handle = start(model_at(provider))
        async for event in handle.events:
            if event.kind == "assistant_delta":
                handle.abort()
        return await handle.result

    assert anyio.run(main, backend=backend).status == "cancelled"
    assert all(provider.hung_up.acquire(timeout=30) for _ in provider.connections)
    gc.collect()


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_loop_that_was_closed_by_hand_does_not_keep_its_connection(provider):
    async def ask():
        return await start(model_at(provider)).result

    provider.reply(OK)
    loop = asyncio.new_event_loop()
    loop.run_until_complete(ask())
    loop.close()
    del loop
    asyncio.run(ask())
    gc.collect()
    assert provider.hung_up.acquire(timeout=30) and provider.hung_up.acquire(timeout=30)


@pytest.mark.integration
def test_loops_that_are_closed_by_hand_or_never_leave_no_complaint(provider):
    provider.reply(OK)
    script = f"""
import asyncio, gc
from drover import AgentSpec, OpenAIChatModel, run_agent
async def ask():
    spec = AgentSpec(id="a", model=OpenAIChatModel("m", base_url={provider.url!r}))
    print((await run_agent(spec, "go").result).output)
for is_closed in (True, False, True):
    loop = asyncio.new_event_loop()
    loop.run_until_complete(ask())
    if is_closed:
        loop.close()
    gc.collect()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("ok\n" * 3, "")


def test_a_connection_that_the_server_closed_is_replaced(provider):
    run(provider, OK)
    provider.drop_connections()
    assert run(provider, OK).output == "ok"


@pytest.mark.parametrize("own_client", [False, True])
def test_a_redirect_is_not_followed(provider, own_client):
    provider.reply(Response(status=307, headers={"location": f"{provider.url}/moved"}))

    async def main():
        async with httpx.AsyncClient(follow_redirects=True) as client:
            return await start(model_at(provider, client=client if own_client else None)).result

    assert "Redirects are not followed" in anyio.run(main).error.message
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    "response",
    [
        failure(401, f"Bad key {KEY}"),
        failure(500, f"Bad key {KEY}"),
        failure(401, "x" * (1001 - len(KEY)) + KEY),
        sse({"error": f"Bad key {KEY}"}),
    ],
    ids=["final", "retried", "at the cut", "in the stream"],
)
def test_the_key_is_never_shown(provider, caplog, response):
    provider.reply(response)
    model = model_at(provider, base_url=f"{provider.url}/v1?key={KEY}")
    handle = start(model)
    shown = repr([model, handle.result.wait(), list(handle.events)]) + caplog.text
    assert "ModelError" in shown and KEY[:-4] not in shown
    assert provider.requests[0].target == f"/v1/chat/completions?key={KEY}"


def test_the_key_in_the_environment_goes_only_to_the_url_there(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1/")
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
    provider.reply(OK)
    start("openai-chat:org/m:free").result.wait()
    start(OpenAIChatModel("m", base_url=f"{provider.url}/other")).result.wait()
    keys = [request.headers.get("authorization") for request in provider.requests]
    assert keys == [f"Bearer {KEY}", None]
    assert provider.requests[0].json["model"] == "org/m:free"


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"base_url": None, "api_key": None}, "OPENAI_API_KEY"),
        ({"base_url": "127.0.0.1:8080"}, "must look like"),
        ({"base_url": f"http://me:{KEY}@127.0.0.1"}, "password"),
        ({"api_key": f"{KEY}\nx: y"}, "header"),
        ({"idle_timeout": 0}, "idle_timeout"),
        ({"client": object()}, "AsyncClient"),
    ],
)
def test_a_malformed_model_is_refused_at_once(provider, options, reason):
    with pytest.raises(ConfigError, match=reason) as caught:
        model_at(provider, **options)
    assert KEY not in str(caught.value)


@pytest.mark.parametrize("provider", ["httpx"], indirect=True)  # respx patches httpcore.
def test_respx_can_stand_in_for_the_provider(provider):
    with respx.mock:
        route = respx.post(f"{provider.url}/v1/chat/completions").respond(content=OK)
        assert start(model_at(provider)).result.wait().output == "ok"
        assert json.loads(route.calls.last.request.content)["model"] == "m"
    assert provider.requests == []


@pytest.mark.parametrize(("no_proxy", "answer"), [("", "proxied"), ("127.0.0.1", "ok")])
def test_a_proxy_in_the_environment_is_used(provider, monkeypatch, no_proxy, answer):
    with MockProvider() as proxy:
        proxy.reply(says("proxied"))
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        monkeypatch.setenv("NO_PROXY", no_proxy)
        assert run(provider, OK).output == answer
    assert all(request.target.startswith(provider.url) for request in proxy.requests)


def test_a_proxy_gets_its_password(provider, monkeypatch):
    with MockProvider() as proxy:
        proxy.reply(OK)
        monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("//", "//me:p%40ss@"))
        assert run(provider, failure(401)).output == "ok"
    headers = proxy.requests[0].headers
    assert headers["proxy-authorization"] == "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert headers["authorization"] == f"Bearer {KEY}"


def test_an_unusable_proxy_is_named_without_its_password(provider, monkeypatch, caplog):
    monkeypatch.setenv("ALL_PROXY", provider.url.replace("http://", "ftp://me:secret@"))
    error = run(provider, OK).error
    assert error.tag == "ConfigError" and "ALL_PROXY" in error.message
    assert "secret" not in caplog.text


def test_a_proxy_with_an_unclosed_bracket_is_unusable(monkeypatch):
    monkeypatch.setattr("os.environ", {"http_proxy": "http://[bad"})
    with pytest.raises(ConfigError, match="HTTP_PROXY"):
        proxy_for("http://127.0.0.1")


@pytest.mark.parametrize("provider", ["aiohttp"], indirect=True)
def test_aiohttp_refuses_a_socks_proxy(provider, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", provider.url.replace("http://", "socks5://"))
    assert "use the httpx transport" in run(provider, OK).error.message


async def read_body(response):
    await response.aread()


async def raise_for_status(response):
    response.raise_for_status()


@pytest.mark.parametrize("hooks", [[], [read_body], [raise_for_status]])
def test_a_client_of_your_own_is_used_and_left_open(provider, hooks):
    provider.reply(OK, failure(401))

    async def main():
        options = {"headers": {"x-team": "a"}, "event_hooks": {"response": hooks}}
        async with httpx.AsyncClient(**options) as client:
            return [await start(model_at(provider, client=client)).result for _ in range(2)]

    first, second = anyio.run(main)
    assert first.output == "ok" and "Check the API key" in second.error.message
    assert [request.headers["x-team"] for request in provider.requests] == ["a", "a"]
