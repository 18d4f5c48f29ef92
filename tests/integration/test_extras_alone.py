"""The wheel does its job with no extra, and with each extra alone, away from the checkout."""

import http.server
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import tomllib
from pathlib import Path

import pytest
from postgres_servers import Cluster

pytestmark = pytest.mark.integration

ROOT = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv", "--quiet"]
RUN = """
import os
from drover import *
spec = AgentSpec(id="a", model="openai-chat:gpt-4o", quota=Quota({quota}))
print(run_agent(spec, "Hi", {options}).result.wait().unwrap())
"""


def one_run(options="", quota="", first=""):
    return ["python", "-c", first + RUN.format(options=options, quota=quota)]


# For each extra: a command that needs it, and part of what that prints.
JOBS = {
    "aiohttp": (one_run(first="import os; os.environ['DROVER_HTTP_TRANSPORT'] = 'aiohttp'"), "Ho"),
    "cli": (["drover", "run", "job:spec", "Hi"], "Ho"),
    "codemode": (["python", "examples/code_mode.py"], "reminded: ['c13', 'c26', 'c39']"),
    "mcp": (["python", "examples/mcp_bank.py"], "The invoice is paid."),
    "otel": (one_run("plugins=[OpenTelemetry()]"), "Ho"),
    "postgres": (one_run("storage=PostgresStorage(os.environ['DATABASE_URL'])"), "Ho"),
    "prices": (one_run(quota="max_cost_usd=1"), "Ho"),
    "server": (["python", "examples/hosted.py"], "success: Refunded 5000 cents"),
}
ELSEWHERE = {"local"}  # test_installation.py runs the real model.
FOR_DEVELOPERS = {"docs", "integration", "lint", "test", "uv"}


class Provider(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        choice = {"index": 0, "delta": {"content": "Ho"}, "finish_reason": "stop"}
        chunk = {"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 1}}
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())


@pytest.fixture(scope="module")
def environment():
    with http.server.HTTPServer(("127.0.0.1", 0), Provider) as server, Cluster() as cluster:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {
            "OPENAI_API_KEY": "unused",
            "OPENAI_BASE_URL": f"http://127.0.0.1:{server.server_port}/v1",
            "DATABASE_URL": cluster.new_database(),
            "PATH": os.environ["PATH"],
        }
        server.shutdown()


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([*UV, "build", "--out-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture
def installed(wheel, environment, tmp_path):
    """Installs the wheel into a new venv. Gives a function that runs one of its programs."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    job = "import drover\nspec = drover.AgentSpec(id='a', model='openai-chat:gpt-4o')"
    (tmp_path / "job.py").write_text(job)

    def run(name, *arguments):
        command = [tmp_path / "venv" / "bin" / name, *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, input="", capture_output=True, text=True
        )

    def install(*extras):
        subprocess.run([*UV, "venv", "-p", sys.executable, "venv"], cwd=tmp_path, check=True)
        requirement = f"drover-agents[{','.join(extras)}] @ {wheel.as_uri()}"
        subprocess.run([*UV, "pip", "install", "-p", "venv", requirement], cwd=tmp_path, check=True)
        return run

    return install


def assert_prints(done, text):
    assert done.returncode == 0 and text in done.stdout, done.stdout + done.stderr


def test_every_extra_has_a_job():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["optional-dependencies"].keys() - ELSEWHERE - FOR_DEVELOPERS == JOBS.keys()


def test_with_no_extra_a_model_answers_and_a_killed_run_is_recovered(installed):
    run = installed()
    assert_prints(run(*one_run("storage=SqliteStorage('runs.db')")), "Ho")
    assert_prints(run("python", "examples/recovery.py"), "unknown_outcome")


@pytest.mark.parametrize("extra", JOBS)
def test_an_extra_is_enough_for_its_job(installed, extra):
    command, text = JOBS[extra]
    assert_prints(installed(extra)(*command), text)


def test_without_its_extra_a_job_says_what_to_install(installed):
    run = installed()
    commands = {extra: command for extra, (command, _) in JOBS.items()} | {
        "local": ["python", "-c", "import drover; drover.LocalModel()"],
        "server": ["drover", "serve", "job:spec"],
    }
    for extra, command in commands.items():
        assert f'pip install "drover-agents[{extra}]"' in run(*command).stderr


def test_that_advice_works_although_drover_came_from_no_index(installed, tmp_path):
    run, (command, text) = installed(), JOBS["otel"]
    requirement = re.search(r'pip install "(.*?)"', run(*command).stderr)[1]
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "venv"]
    subprocess.run([*pip, "install", requirement], check=True)
    assert_prints(run(*command), text)
