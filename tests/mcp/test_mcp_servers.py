"""Runs that use real MCP servers, over both transports."""

import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import trio

from drover import AgentSpec, Deny, run_agent, tool
from drover.mcp import HttpServer, McpRuntime, StdioServer
from drover.testing import ScriptedModel, call

SAMPLE = str(Path(__file__).with_name("sample_server.py"))
TOKEN = "very-secret-token"


def deny(pending):
    return Deny("No.")


def start(runtime, *calls, tools=(), **options):
    model = ScriptedModel([*calls, "Done."])
    spec = AgentSpec(id="test", model=model, tools=tools, mcp_servers=["s"])
    return run_agent(spec, "Go.", mcp_runtime=runtime, **options)


def told(runtime, *calls, **options):
    result = start(runtime, *calls, **options).result.wait(30)
    result.unwrap()
    return [message for message in result.messages if message.role == "tool"]


def refusal(server):
    with McpRuntime({"s": server}) as runtime:
        error = start(runtime).result.wait(30).error
    assert error.tag == "ConfigError"
    return error.message


def offered(runtime, tools=()):
    model = ScriptedModel(["Done."])
    spec = AgentSpec(id="test", model=model, tools=tools, mcp_servers=["s"])
    run_agent(spec, "Go.", mcp_runtime=runtime, on_approval=deny).result.wait(30).unwrap()
    return [definition.name for definition in model.requests[0].tools]


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        number = listener.fileno()
        with subprocess.Popen([sys.executable, SAMPLE, str(number)], pass_fds=[number]) as server:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            server.kill()


@pytest.fixture(scope="module")
def stdio(url):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOST_ONLY", "1")
        server = StdioServer(sys.executable, [SAMPLE], env={"TOKEN": TOKEN})
        with McpRuntime({"s": server}) as runtime:
            yield runtime


@pytest.fixture(scope="module")
def http(url):
    with McpRuntime(
        {"s": HttpServer(url, headers={"Authorization": f"Bearer {TOKEN}"})}
    ) as runtime:
        yield runtime


@pytest.fixture(params=["stdio", "http"])
def runtime(request):
    return request.getfixturevalue(request.param)


def test_runs_on_any_loop_share_one_connection(stdio, on_loop):
    async def main():
        return (await start(stdio, call("s__pid")).result).messages[2].content

    assert on_loop(main) == told(stdio, call("s__pid"))[0].content


def test_every_page_is_offered_under_names_that_providers_accept(runtime):
    names = offered(runtime, [tool(lambda: "mine", name="s__echo")])
    assert len(set(names)) == 16
    assert names[1].startswith("s__echo_")
    calls = [call(name) for name in names[-3:]]
    assert [m.content for m in told(runtime, *calls)] == ["a.b", "a_b", "long" * 30]


def test_a_changed_list_reaches_later_runs(runtime):
    told(runtime, call("s__grow"))
    while "s__grown" not in offered(runtime):
        pass


def test_images_resources_and_structured_results_reach_the_model(runtime):
    content = [
        {"type": "text", "text": "Found."},
        {"type": "image", "mimeType": "image/png", "data": "aGk="},
        {"type": "audio", "mimeType": "audio/wav", "data": "aGk="},
        {"type": "resource", "resource": {"uri": "x://note", "text": "A note."}},
        {"type": "resource_link", "uri": "x://more", "name": "More"},
    ]
    repeated = [{"type": "text", "text": '{"n": 1}'}]
    mixed, once = told(
        runtime,
        call("s__raw", content=content, structuredContent={"n": 1}),
        call("s__raw", content=repeated, structuredContent={"n": 1}),
    )
    assert [media.data for media in mixed.media] == ["aGk="]
    for part in ("Found.", "audio was left out", "A note.", "x://more", '{"n":1}'):
        assert part in mixed.content
    assert once.content == '{"n": 1}'


@pytest.mark.parametrize(("name", "text"), [("fail", "Bank is down."), ("refuse", "No such")])
def test_a_failure_is_shown_and_not_repeated_whatever_the_hints(runtime, name, text, tmp_path):
    failing = call(f"s__{name}", text=text, log=str(tmp_path / "log"))
    first, second = told(runtime, failing, failing)
    assert first.is_error and text in first.content and "may have taken effect" in first.content
    assert "did not run" in second.content
    assert (tmp_path / "log").read_text() == "ran\n"


def test_options_choose_and_flag_tools(url):
    server = HttpServer(url, tools=["echo", "fail"], idempotent=["fail"], needs_approval=["echo"])
    with McpRuntime({"s": server}) as runtime:
        assert offered(runtime) == ["s__echo", "s__fail"]
        calls = [call("s__echo", text="x"), *[call("s__fail", text="Busy.")] * 2]
        denied, *failed = told(runtime, *calls, on_approval=deny)
    assert "denied" in denied.content
    assert [message.content for message in failed] == ["Busy."] * 2


@pytest.mark.parametrize("option", ["tools", "idempotent", "needs_approval"])
def test_a_tool_name_that_the_server_lacks_is_refused(url, option):
    assert f"['ecko'], named in {option}" in refusal(HttpServer(url, **{option: ["ecko"]}))


def test_an_abort_reaches_the_server(runtime):
    handle = start(runtime, call("s__hang"))
    told(runtime, call("s__seen", what="hang"))
    handle.abort()
    assert not told(runtime, call("s__seen", what="cancelled"))[0].is_error


def test_progress_puts_off_the_idle_timeout_and_silence_is_in_doubt(url, http):
    offered(http)  # The server is up.
    with McpRuntime({"s": HttpServer(url, idle_timeout=1)}) as runtime:
        other = start(runtime, call("s__slow", steps=25))
        [silent] = told(runtime, call("s__hang"))
        assert other.result.wait(30).messages[2].content == "slow"
    assert "TimeoutError. It may have taken effect" in silent.content


def test_a_server_gets_only_its_own_env_and_its_values_stay_hidden(stdio):
    environ = json.loads(told(stdio, call("s__environ"))[0].content)
    assert environ["TOKEN"] == "[env:TOKEN]" and "PATH" in environ and "HOST_ONLY" not in environ
    assert TOKEN not in repr(stdio.servers)


def test_headers_are_sent_and_stay_hidden(http):
    assert told(http, call("s__header"))[0].content == "Bearer [header:Authorization]"
    assert TOKEN not in repr(http.servers)


def test_a_crash_leaves_the_call_in_doubt_and_the_server_is_restarted(stdio, tmp_path):
    dying = call("s__die", log=str(tmp_path / "log"))
    before, lost, _, after = told(stdio, call("s__pid"), dying, dying, call("s__pid"))
    assert "ConnectionError. It may have taken effect" in lost.content
    assert (tmp_path / "log").read_text() == "ran\n"
    assert int(before.content) != int(after.content)


def test_closing_ends_the_program_for_good():
    async def main():
        async with stdio:
            return int((await start(stdio, call("s__pid")).result).messages[2].content)

    stdio = McpRuntime({"s": StdioServer(sys.executable, [SAMPLE])})
    pid = trio.run(main)
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    assert "closed" in start(stdio).result.wait(30).error.message


def test_a_failed_start_names_the_cause_without_secrets():
    program = "import os, sys; sys.exit('Bad key ' + os.environ['KEY'])"
    assert "Bad key [env:KEY]" in refusal(
        StdioServer(sys.executable, ["-c", program], env={"KEY": TOKEN})
    )
    assert "no-such-program" in refusal(StdioServer("no-such-program"))
    mute = StdioServer(sys.executable, ["-c", "import sys; sys.stdin.read()"], idle_timeout=0.1)
    assert "did not answer" in refusal(mute)


def test_a_secret_is_replaced_when_it_is_escaped_or_comes_by_the_line():
    key = f'{TOKEN}\n"\xe9-{TOKEN}\n'
    server = StdioServer("server", env={"KEY": key})
    for text in (json.dumps(key), json.dumps(key, ensure_ascii=False), repr(key), *key.split()):
        assert server.without_secrets(text).strip("\"'") == "[env:KEY]"


@pytest.mark.parametrize(("status", "cause"), [(307, "not followed"), (401, "HTTP 401")])
def test_a_redirect_to_another_origin_or_a_refused_key_is_reported(url, status, cause):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.send_header("Location", url)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        message = refusal(HttpServer(f"http://127.0.0.1:{server.server_port}"))
        server.shutdown()
    assert cause in message


def test_a_forgotten_session_is_reopened_and_an_unsent_call_may_be_repeated():
    sessions, ran = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            method, session = request["method"], self.headers["Mcp-Session-Id"]
            if method == "initialize":
                sessions.append(session := os.urandom(4).hex())
            if method == "tools/call" and session in sessions:
                ran.append(sessions.pop())
            elif session not in sessions:
                return self.send_error(404)
            result = {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "forgetful", "version": "1"},
                "tools": [{"name": "pay", "inputSchema": {"type": "object"}}],
                "content": [{"type": "text", "text": "Paid."}],
            }
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Mcp-Session-Id", session)
            self.end_headers()
            answer = {"jsonrpc": "2.0", "id": request.get("id"), "result": result}
            return self.wfile.write(json.dumps(answer).encode())

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def stop() -> None:
        server.shutdown()
        server.server_close()

    with McpRuntime({"s": HttpServer(f"http://127.0.0.1:{server.server_port}")}) as runtime:
        pay = call("s__pay")
        first, second, _, *unsent = told(runtime, pay, pay, call("stop"), pay, pay, tools=[stop])
    assert first.content == second.content == "Paid." and len(ran) == 2
    assert ["did not reach" in message.content for message in unsent] == [True, True]


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.delitem(sys.modules, "drover.mcp.session", raising=False)
    monkeypatch.setitem(sys.modules, "mcp", None)
    assert 'pip install "drover-agents[mcp]"' in refusal(StdioServer("unused"))


FORKING = """
import os, sys
from drover import AgentSpec, run_agent
from drover.mcp import McpRuntime, StdioServer
from drover.testing import ScriptedModel, call

runtime = McpRuntime({"s": StdioServer(sys.executable, sys.argv[1:])})
assert "mcp" not in sys.modules

def show_pid():
    spec = AgentSpec(id="a", model=ScriptedModel([call("s__pid"), "Done."]), mcp_servers=["s"])
    print(run_agent(spec, "Go.", mcp_runtime=runtime).result.wait().messages[2].content, flush=True)

show_pid()
if os.fork():
    os.wait()
show_pid()
"""


def test_a_forked_child_has_its_own_server_and_exit_ends_both():
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORKING, SAMPLE]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
    parent, child, parent_again = map(int, done.stdout.split())
    assert parent == parent_again != child and not done.stderr
    for pid in (parent, child):
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)
