"""`drover ui`, as a process of its own."""

import getpass
import signal
import subprocess
import sys

import httpx
import pytest

from drover import AgentSpec, SqliteStorage, run_agent, tool
from drover.testing import ScriptedModel, call

COMMAND = [sys.executable, "-m", "drover.cli", "ui"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@tool(needs_approval=True)
def refund() -> str:
    return "Refunded."


@pytest.fixture
def ui(tmp_path):
    spec = AgentSpec(id="desk", model=ScriptedModel([call("refund")]), tools=[refund])
    with SqliteStorage(tmp_path / "drover.db") as storage:
        run_agent(spec, "Go.", storage=storage, run_id="run").result.wait()
    with subprocess.Popen(COMMAND, cwd=tmp_path, **PIPES) as process:
        yield process
        process.kill()


def test_its_link_lets_its_holder_decide_and_nobody_else_in(ui):
    url, token = ui.stdout.readline().strip().split("/ui/#token=")
    assert url.startswith("http://127.0.0.1:")
    bearer = {"authorization": f"Bearer {token}"}
    with httpx.Client(base_url=url, timeout=30) as http:
        assert http.get("/", follow_redirects=True).url.path == "/ui/"
        assert http.get("/v1/overview").status_code == 401
        assert http.get("/v1/overview", headers=bearer | {"host": "a.example"}).status_code == 400
        foreign = {"origin": "https://a.example"}
        assert http.post("/v1/runs/run/abort", headers=foreign).status_code == 403

        http.headers.update(bearer)
        assert http.post("/v1/conversations/c/submissions").status_code == 404
        [pending] = http.get("/v1/overview").json()["runs"][0]["pending"]
        body = {"decisions": {pending["call_id"]: {"verdict": "approve"}}}
        assert http.post("/v1/runs/run/decisions", json=body).json()["requeued"] is False
        [action] = http.get("/v1/audit").json()["actions"]
        assert (action["action"], action["by"]) == ("approve", getpass.getuser())

    ui.send_signal(signal.SIGINT)
    assert ui.wait() == 0
    assert len(ui.stderr.readlines()) == 1


@pytest.mark.parametrize("name", ["mistyped.db", "notes.txt"])
def test_what_is_no_database_is_refused_in_one_line_and_nothing_is_made(tmp_path, name):
    (tmp_path / "notes.txt").write_text("Not a database. " * 100)
    done = subprocess.run([*COMMAND, "--db", name], cwd=tmp_path, timeout=60, **PIPES)
    [line] = done.stderr.splitlines()
    assert done.returncode and name in line and not done.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
