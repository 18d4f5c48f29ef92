"""A key is planted wherever one is given, and then looked for wherever drover shows anything."""

import json
import logging
import os
import subprocess
import sys
from types import SimpleNamespace

import anthropic_streams
import anyio
import chat_streams
import gemini_streams
import httpx
import pytest
import responses_streams
from mock_provider import MockProvider, Response, sse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from drover import (
    AgentSpec,
    HttpServer,
    LocalSandbox,
    McpRuntime,
    OpenTelemetry,
    PostgresStorage,
    RunContext,
    SqliteStorage,
    StdioServer,
    ToolError,
    run_agent,
)
from drover.client import Client
from drover.host import Host, HostSettings
from drover.testing import ScriptedModel, call
from drover.tools import bash
from drover_effect import dump_json

KEY = "sk-Zq7Xw2Vk9Jm4Hg6Fd8Sb3Nc5Lr1Tp"
PROTOCOLS = [chat_streams, responses_streams, anthropic_streams, gemini_streams]


def assert_no_key(*shown):
    """Nor a part of it, as when a quotation is cut."""
    for text in map(str, shown):
        for start in range(len(KEY) - 9):
            at = text.find(KEY[start : start + 10])
            assert at < 0, text[max(0, at - 200) : at + 100]


@pytest.fixture
def searched_run(tmp_path, caplog):
    """Runs a spec. The host that then serves it has the key as its token."""
    caplog.set_level(logging.INFO)
    caplog.set_level(logging.DEBUG, "drover")
    spans, traces = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    traces.add_span_processor(SimpleSpanProcessor(spans))
    plugins = [OpenTelemetry(tracer_provider=traces, content=True)]

    def run(spec, **options):
        with SqliteStorage(tmp_path / "runs.db") as storage:
            handle = run_agent(spec, "go", storage=storage, plugins=plugins, **options)
            result, events = handle.result.wait(60), list(handle.events)
            assert_no_key(spec, options.get("model_aliases"), handle, result, result.messages)
            assert_no_key(events, [event.to_json() for event in events])
            for summary in storage.list_runs().runs:
                assert_no_key(storage.get_run(summary.run_id))
                anyio.run(search_api, spec, storage, summary)
        assert_no_key(*(file.read_bytes() for file in tmp_path.glob("runs.db*") if file.is_file()))
        assert_no_key(*(span.to_json() for span in spans.get_finished_spans()), caplog.text)
        return result

    return run


async def search_api(spec, storage, run):
    """The inspector reads these same routes."""
    host = Host({spec.id: spec}, storage=storage, settings=HostSettings(api_token=KEY))
    transport, headers = httpx.ASGITransport(host.app), {"authorization": f"Bearer {KEY}"}
    paths = [f"/v1/runs/{run.run_id}{rest}" for rest in ("?messages=true", "/events")]
    paths += [f"/v1/conversations/{run.conversation_id}/export", "/v1/overview", "/v1/audit"]
    async with host.lifespan(), httpx.AsyncClient(transport=transport, headers=headers) as client:
        for path in [*paths, "/v1/caller", "/metrics"]:
            assert_no_key((await client.get(f"http://host{path}")).raise_for_status().text)
    assert_no_key(host, host.settings)


def echoes():
    """A provider's failures that quote the key. The padding puts it where a quotation is cut."""
    for padding in (0, 60, 80, 180, 480, 980):
        said = "x" * padding + " " + KEY
        error = {"type": "error", "error": {"message": said}}
        yield httpx.Response(401, json=error)
        yield httpx.Response(500, text=said, headers={"request-id": said})
        yield httpx.Response(200, content=sse(error))
        yield httpx.Response(200, content=anthropic_streams.stream(stop=said))
        yield httpx.Response(200, content=responses_streams.stream(status="failed", error=said))
        yield httpx.Response(200, content=sse(gemini_streams.chunk(finish=said)))
        yield httpx.Response(
            200, content=sse({"usage": {"prompt_tokens": said}}, chat_streams.delta("stop"))
        )


@pytest.mark.parametrize("protocol", PROTOCOLS, ids=lambda module: module.__name__)
def test_a_providers_key_that_it_quotes(searched_run, monkeypatch, protocol):
    monkeypatch.setattr("drover_effect.engine.routes.FIRST_DELAY", 0)
    for_all = list(echoes())
    nowhere = SimpleNamespace(url="http://127.0.0.1")
    client = httpx.AsyncClient(transport=httpx.MockTransport(lambda _: for_all.pop()))
    models = [protocol.model_at(nowhere, api_key=KEY, client=client) for _ in for_all]
    spec = AgentSpec(id="a", model="any", settings={"max_retries": 0})
    searched_run(spec, model_aliases={"any": models})
    assert len(for_all) < 7


def test_an_env_value_that_tools_and_a_prompt_give_back(searched_run, tmp_path):
    def tell(context: RunContext, how: str):
        value = context.env["TOKEN"]
        if how == "error":
            raise ToolError(f"{value} was refused.")
        return {"json": {value: [json.dumps(value)]}, "cut": "x" * (256 * 1024 - 20) + value}[how]

    calls = [call("tell", how=how) for how in ("error", "json", "cut")]
    calls += [call("bash", command="env"), call("bash", command='yes "$TOKEN" | head -n 9999')]
    calls += [call("bash", command='for n in {1..9999}; do printf "%s " "$TOKEN"; done')]
    spec = AgentSpec(
        id="a",
        model=ScriptedModel([calls, "done"]),
        system_prompt=lambda context: f"{context} {context.env}",
        tools=[tell, bash],
    )
    (cwd := tmp_path / "work").mkdir()
    result = searched_run(spec, env={"TOKEN": KEY}, sandbox=LocalSandbox(), cwd=cwd)
    assert all("[env:TOKEN]" in m.content for m in result.messages if m.role == "tool")


def with_server(searched_run, server):
    spec = AgentSpec(id="a", model=ScriptedModel(["done"]), mcp_servers=["s"])
    with McpRuntime({"s": server}) as runtime:
        assert_no_key(server, runtime.servers)
        return searched_run(spec, mcp_runtime=runtime).error.message


ARGUMENTS = [["--api-key", KEY], [f"--token={KEY}"], [KEY], [f"postgresql://ada:{KEY}@db/app"]]
ARGUMENTS += [["--header", f"Authorization: Bearer {KEY}"], [f"https://a.example/{KEY}/mcp"]]


@pytest.mark.parametrize("arguments", ARGUMENTS, ids=range(len(ARGUMENTS)))
def test_a_key_among_an_mcp_servers_arguments(arguments):
    server = StdioServer("server", ["/srv/projects/2025/reports-and-notes", *arguments])
    shown = server.without_secrets(" ".join(server.args))
    assert_no_key(shown)
    assert shown.startswith(server.args[0])


def test_an_mcp_server_that_dies_quoting_its_arguments_and_env(searched_run):
    program = "import os, sys; sys.exit(f'{sys.argv} {os.environ[\"TOKEN\"]}')"
    arguments = ["-c", program, "--api-key", KEY[:16]]
    server = StdioServer(sys.executable, arguments, env={"TOKEN": KEY[16:]})
    assert "'[key]'] [env:TOKEN]" in with_server(searched_run, server)


@pytest.mark.parametrize("path", [f"/mcp?api_key={KEY[:16]}", f"/{KEY}/mcp"], ids=["query", "path"])
def test_an_mcp_server_that_quotes_its_url_and_headers(searched_run, path):
    def refusal(request):
        said = f"{request.target} {request.headers['authorization']}"
        error = {"code": -32000, "message": said}
        body = dump_json({"jsonrpc": "2.0", "id": request.json.get("id"), "error": error})
        return Response(body, 400, {"content-type": "application/json"})

    with MockProvider() as mock:
        mock.reply(refusal)
        server = HttpServer(mock.url + path, headers={"Authorization": f"Bearer {KEY[16:]}"})
        assert "[key]" in with_server(searched_run, server)


def test_a_databases_password_and_a_clients_token(tmp_path, caplog):
    url = f"postgresql://ada:{KEY}@/app?host={tmp_path}"  # A folder with no socket in it.
    with PostgresStorage(url, timeout=0.1) as storage, Client("http://127.0.0.1", KEY) as client:
        spec = AgentSpec(id="a", model=ScriptedModel(["done"]))
        result = run_agent(spec, "go", storage=storage).result.wait(60)
        assert result.error.tag == "StorageError"
        assert_no_key(storage, client, result, HostSettings(db=url), caplog.text)


@pytest.mark.integration
def test_what_the_command_prints(tmp_path):
    (tmp_path / "desk.py").write_text(
        "from drover import AgentSpec\nagent = AgentSpec(id='a', model='openai-chat:m')"
    )
    lines = [
        "run desk.py:agent go --db runs.db",
        "run desk.py:agent go --json",
        "runs --db runs.db",
    ]
    lines += [f"{verb} --db postgresql://ada:{KEY}/@/app" for verb in ("runs", "verify", "ui")]
    lines += [f"runs --db mysql://ada:{KEY}@/app", f"bundle desk.py:agent --env TOKEN={KEY}"]
    with MockProvider() as mock:
        mock.reply(Response(f"Wrong key: {KEY}".encode(), 401))
        env = {**os.environ, "OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": mock.url}
        for line in lines:
            command = [sys.executable, "-m", "drover.cli", *line.split()]
            done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, timeout=60)
            assert_no_key(done.stdout, done.stderr)
        assert mock.requests
