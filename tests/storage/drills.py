"""A real host and the real commands, for the restore drill of each database."""

import contextlib
import os
import subprocess
import sys
import time

import httpx

AGENTS = """
import pathlib, anyio
from drover import AgentSpec, tool
from drover.testing import ScriptedModel, call

@tool(idempotent=True)
async def wait(name: str) -> str:
    pathlib.Path("reached").touch()
    while not pathlib.Path(name).exists():
        await anyio.sleep(0.01)
    return name

def pay() -> str:
    with open("payments", "a") as file:
        file.write("paid\\n")
    return "paid"

def reply(request):
    last = request.messages[-1]
    if last.content == "pay later":
        return call("wait", name="go")
    return call("pay") if last.content == "go" else "done"

spec = AgentSpec(id="cashier", model=ScriptedModel(reply), tools=[wait, pay])
"""
TOKEN = "the-token-of-this-drill"


@contextlib.contextmanager
def host(db, folder, **env):
    (folder / "agents.py").write_text(AGENTS)
    command = [sys.executable, "-m", "drover.cli", "serve", "agents:spec", "--db", db]
    env = os.environ | {"DROVER_API_TOKEN": TOKEN, "DROVER_PORT": "0"} | env
    with subprocess.Popen(
        command, cwd=folder, env=env, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            url = next(line.split()[-1] for line in process.stderr if "Listening on" in line)
            headers = {"authorization": f"Bearer {TOKEN}"}
            with httpx.Client(base_url=url, headers=headers, verify=False, timeout=30) as http:
                yield process, http
        finally:
            process.kill()


def submit(http, name, input):
    address, body = f"/v1/conversations/{name}/submissions", {"agent": "cashier", "input": input}
    response = http.post(address, json=body, headers={"idempotency-key": name})
    return f"/v1/runs/{response.raise_for_status().json()['run_id']}"


def at_rest(http, run):
    while (found := http.get(run).raise_for_status().json())["status"] in ("queued", "running"):
        time.sleep(0.01)
    return found


def drover(*arguments):
    command = [sys.executable, "-m", "drover.cli", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)
