"""The loops, the transport over `fetch` and the ASGI bridge, in workerd."""

import gzip
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest
from probes import ask

TARGET = f"{Path(__file__).parent}/platform_probes.py:PROBES"
hung_up = threading.Event()


class Upstream(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def reply(self, status, body, **headers):
        self.send_response(status)
        for name, value in {"content_length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        match self.path:
            case "/gzip":
                self.reply(200, gzip.compress(b"unzipped"), content_encoding="gzip")
            case "/redirect":
                self.reply(302, b"", location="/gzip")
            case "/cut":
                self.reply(200, b"half", content_length=8)
                self.close_connection = True
            case "/silent":
                self.rfile.read(1)

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        delta = b'data: {"choices": [{"index": 0, "delta": {"content": "Hello"}}]}\n\n'
        self.reply(200, delta, content_length=9999, content_type="text/event-stream")
        self.rfile.read(1)
        hung_up.set()

    def log_message(self, *args):
        pass


@pytest.fixture(scope="module")
def upstream():
    with ThreadingHTTPServer(("127.0.0.1", 0), Upstream) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def server(workerd):
    return workerd(TARGET, program="probes:Program", env={"SECRET": "hunter2-in-env"})


def test_a_variable_comes_from_the_environment_and_is_not_in_the_bundle(server):
    assert ask(server, "/worker/variable", name="SECRET") == "hunter2-in-env"
    assert ask(server, "/worker/variable", name="OPENAI_API_KEY") is None
    files = [server.folder / "config.capnp", *(server.folder / "modules").iterdir()]
    assert not any(b"hunter2-in-env" in file.read_bytes() for file in files)


def test_one_context_can_wake_another(server):
    with ThreadPoolExecutor() as pool:
        woken = pool.submit(ask, server, "/sleeper/wait_for", flag="morning")
        ask(server, "/waker/wait_for", flag="waiting for morning")
        ask(server, "/worker/set_flag", flag="morning")
        assert woken.result() == 1


def test_an_abort_spares_other_objects_and_its_tasks_are_unwound(server):
    with ThreadPoolExecutor() as pool:
        bystander = pool.submit(ask, server, "/bystander/wait_for", flag="unwound")
        ask(server, "/victim/wait_for", flag="waiting for unwound")
        assert server.http.get("/victim/crash").status_code == 500
        assert ask(server, "/victim/spin") == 4
        assert bystander.result() == 1
    assert "Last words" not in server.log()


def test_ended_requests_and_incarnations_leave_no_loop_open(server):
    before = ask(server, "/victim/loops")
    for _ in range(20):
        server.http.get("/victim/crash")
    assert ask(server, "/victim/loops") <= before


def test_a_crash_of_the_interpreter_ends_every_context_and_a_new_one_starts(workerd):
    server = workerd(TARGET, program="probes:Program")
    ask(server, "/idle/spin")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(server.http.get, "/bystander/wait_for?flag=never")
        ask(server, "/victim/wait_for", flag="waiting for never")
        assert server.http.get("/victim/kill_interpreter").status_code == 500
        assert waiting.result().status_code == 500
        assert "TimeoutError" not in waiting.result().text
    server.http.get("/idle/spin")  # An object that was idle is ended by its next event.
    assert [ask(server, f"/{name}/spin") for name in ("victim", "bystander", "idle")] == [4] * 3


def test_a_stray_exit_does_not_stall_the_loop(server):
    assert ask(server, "/a/stray_exit") == "went on"


def test_deep_json_is_an_ordinary_error(server):
    assert ask(server, "/a/deep_json") == "refused"


def test_a_run_with_a_sync_tool_and_a_skill_needs_no_thread(server):
    assert ask(server, "/a/use_skill") == ["Done.", "3"]


@pytest.mark.parametrize(
    ("path", "outcome"),
    [
        ("gzip", [200, "unzipped"]),
        ("redirect", [302, ""]),
        ("cut", "ReadError"),
        ("silent", "ReadTimeout"),
    ],
)
def test_fetch_behaves_as_an_httpx_transport(server, upstream, path, outcome):
    assert ask(server, "/a/get", url=f"{upstream}/{path}") == outcome


def test_a_refused_connection_is_a_connect_error(server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert ask(server, "/a/get", url=url) == "ConnectError"


def test_a_model_streams_over_fetch_and_an_abort_hangs_up(server, upstream):
    assert ask(server, "/a/abort_at_first_delta", url=upstream) == "cancelled"
    assert hung_up.wait(30)


@pytest.mark.parametrize("place", ["worker", "a"])
class TestAsgi:
    def test_a_request_arrives_whole(self, server, place):
        body = os.urandom(3_000_000)
        response = server.http.post(f"/{place}/echo/caf%C3%A9?q=", content=iter([body, body]))
        assert (response.status_code, response.content) == (201, body * 2)
        assert bytes.fromhex(response.headers["x-path"]).decode() == f"/{place}/echo/café"

    def test_a_failure_is_a_bare_500(self, server, place):
        response = server.http.get(f"/{place}/failing_app")
        assert (response.status_code, response.text) == (500, "")


def rest_of_stream(server, then):
    with server.http.stream("GET", "/a/stream", params={"then": then}) as response:
        lines = response.iter_lines()
        assert next(lines) == "first"
        ask(server, "/a/set_flag", flag=f"{then} may go on")
        return next(lines) if then == "forever" else list(lines)


def test_a_response_streams(server):
    assert rest_of_stream(server, "end") == ["second"]


def test_a_stream_that_fails_does_not_look_complete(server):
    with pytest.raises(httpx.TransportError):
        rest_of_stream(server, "fail")


def test_a_client_that_leaves_ends_its_stream(server):
    assert rest_of_stream(server, "forever") == "second"
    assert ask(server, "/a/wait_for", flag="forever ended") == 1


def test_a_module_that_fails_to_load_says_why_in_the_log_only(workerd, tmp_path):
    (tmp_path / "broken.py").write_text("raise KeyError('NO_SUCH_SETTING')")
    server = workerd(f"{tmp_path}/broken.py:agents")
    response = server.http.get("/")
    assert response.status_code == 500
    assert response.json()["error"]["message"] == "drover cannot start. See workerd's output."
    assert "KeyError: 'NO_SUCH_SETTING'" in server.log()
