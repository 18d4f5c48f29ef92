"""`drover serve` and `drover safety-stop`."""

import logging
import socket
import subprocess
import sys

import pytest
from assembled import TOKEN, eventually, outdate_hosts_of, process, submit

from drover import SqliteStorage
from drover.cli import main

AGENTS = """
import pathlib, time
from drover import AgentSpec, RunContext, Service
from drover.testing import ScriptedModel, call

def greet(context: RunContext, name: Service[str]) -> str:
    return f"{context.env['GREETING']}, {name}"

def hang() -> str:
    pathlib.Path("hanging").touch()
    time.sleep(600)

def reply(request):
    last = request.messages[-1]
    return last.content if last.role == "tool" else call(last.content)

spec = AgentSpec(id="agent", model=ScriptedModel(reply), tools=[greet, hang])
registry = {"agent": spec}
services = {str: "world"}
run_options = {"env": {"GREETING": "Hello"}}
"""


@pytest.fixture
def serve(tmp_path):
    (tmp_path / "shop_agents.py").write_text(AGENTS)
    return lambda target: process(
        *(tmp_path, "drover.cli", "serve", target, "--db", "runs.db", "--port", "0"),
        announces="Listening on",
    )


@pytest.fixture
def drover(tmp_path, monkeypatch, capsys, caplog):
    """Runs the command in this process. Gives what it exits with, and what it printed."""
    (tmp_path / "shop_agents.py").write_text(AGENTS)
    (tmp_path / "faulty_agents.py").write_text("\n1 / 0")
    caplog.set_level(logging.NOTSET, "drover.host")  # So that it is put back.
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setenv("DROVER_API_TOKEN", TOKEN)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["drover", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or capsys.readouterr().out.strip()

    yield run
    for name in ("shop_agents", "faulty_agents"):
        sys.modules.pop(name, None)


def test_two_flags_and_a_token_serve_a_module_until_it_is_told_to_stop(serve, tmp_path):
    with serve("shop_agents:registry") as (host, client):
        run_id = submit(client, text="greet").json()["run_id"]
        assert "Hello, world" in client.get(f"/v1/runs/{run_id}/events").text
        host.terminate()
        assert host.wait(30) == 0
    output = (tmp_path / "output.log").read_text()
    assert "Shutdown 9/9" in output and TOKEN not in output and "Traceback" not in output


@pytest.mark.integration
def test_a_drain_ends_streams_answers_probes_and_is_cut_short_by_a_second_signal(serve, tmp_path):
    with serve("shop_agents.py:spec") as (host, client):
        run_id = submit(client, text="hang").json()["run_id"]
        eventually((tmp_path / "hanging").exists)
        with client.stream("GET", f"/v1/runs/{run_id}/events") as stream:
            host.terminate()
            assert b"run_end" not in stream.read()
        assert submit(client, "other").status_code == client.get("/readyz").status_code == 503
        assert client.get("/livez").status_code == 200
        host.terminate()
        assert host.wait(15) == 0


@pytest.mark.integration
def test_the_exit_is_nonzero_when_the_root_task_fails(serve, tmp_path):
    with serve("shop_agents:spec") as (host, _):
        outdate_hosts_of(tmp_path / "runs.db")
        assert host.wait(30) == 1
    assert "restored" in (tmp_path / "output.log").read_text().splitlines()[-1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("shop_agents --db runs.db", "Expected module:name or file.py:name"),
        ("absent:spec --db runs.db", "No module named 'absent'"),
        ("absent.py:spec --db runs.db", "There is no file 'absent.py'"),
        ("shop_agents:absent --db runs.db", "defines no 'absent'"),
        ("shop_agents:reply --db runs.db", "agents must be an AgentRegistry"),
        ("faulty_agents:spec --db runs.db", "faulty_agents.py, line 2"),
        ("shop_agents:spec", "no database"),
        ("shop_agents:spec --db absent/runs.db --port 0", "Cannot use"),
        ("shop_agents:spec --db runs.db --port 70000", "port: "),
        ("shop_agents:spec --db runs.db --roles boss", "roles: "),
    ],
)
def test_a_mistake_is_one_line(drover, line, cause):
    said = drover(f"serve {line}")
    assert cause in said and "\n" not in said


def test_without_a_token_nothing_is_served(drover, monkeypatch, tmp_path):
    monkeypatch.delenv("DROVER_API_TOKEN")
    assert "DROVER_API_TOKEN" in drover("serve shop_agents:spec --db runs.db --port 0")
    assert not (tmp_path / "runs.db").exists()


def test_a_port_in_use_stops_it_before_it_touches_the_database(drover, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "already in use" in drover(f"serve shop_agents:spec --db runs.db --port {port}")
    assert not (tmp_path / "runs.db").exists()


def test_a_missing_extra_gives_the_install_command(drover, monkeypatch):
    for name in ("drover.host.serving", "drover.host.listening"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert 'pip install "drover-agents[server]"' in drover("serve shop_agents:spec")


def test_a_safety_stop_is_set_shown_and_lifted(drover, tmp_path):
    assert "There is no database" in drover("safety-stop Leak --db runs.db")
    with SqliteStorage(tmp_path / "runs.db") as storage:
        storage.list_runs()
    assert drover("safety-stop Leak --db runs.db") == "Stopped: Leak"
    assert drover("safety-stop --db runs.db") == "Stopped: Leak"
    assert "either" in drover("safety-stop Leak --lift --db runs.db")
    assert drover("safety-stop --lift --db runs.db") == "There is no safety stop."


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "drover.cli", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "serve" in done.stdout and "typer" in imported
    assert not imported & {"anyio", "drover_effect", "pydantic", "starlette", "uvicorn"}
