"""The real `server-everything`. It listens on every interface, so it gets a network of its own."""

import os
import socket
import subprocess
import sys
import time

import pytest

from drover import AgentSpec, run_agent
from drover.mcp import HttpServer, McpRuntime, StdioServer
from drover.testing import ScriptedModel, call

pytestmark = pytest.mark.integration

PACKAGE = "@modelcontextprotocol/server-everything"
PORT = 3001
CALLS = [
    ("echo", {"message": "héllo"}, "Echo: héllo"),
    ("get-sum", {"a": 2, "b": 3}, "is 5"),
    ("get-sum", {"a": "two", "b": 3}, "expected number"),
    ("get-structured-content", {"location": "Chicago"}, "temperature"),
    ("get-resource-links", {"count": 2}, "[Resource demo://"),
    ("get-resource-reference", {}, "[Resource demo://"),
    ("trigger-long-running-operation", {"duration": 6, "steps": 30}, "completed"),
    ("get-tiny-image", {}, "image"),
]


@pytest.fixture(scope="module")
def program(npm_install):
    return npm_install(f"{PACKAGE}@2026.8.31") / PACKAGE / "dist" / "index.js"


@pytest.mark.parametrize("transport", ["stdio", "streamableHttp"])
def test_its_tools_work(program, transport):
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"']
    subprocess.run([*isolated, "sh", sys.executable, __file__, program, transport], check=True)


def use(server):
    model = ScriptedModel([*(call(f"e__{name}", **given) for name, given, _ in CALLS), "Done."])
    spec = AgentSpec(id="test", model=model, mcp_servers=["e"])
    with McpRuntime({"e": server}) as runtime:
        result = run_agent(spec, "Go.", mcp_runtime=runtime).result.wait(60)
    result.unwrap()
    told = [message for message in result.messages if message.role == "tool"]
    for message, (_, _, expected) in zip(told, CALLS, strict=True):
        assert expected in message.content, message
        assert message.is_error == (expected == "expected number"), message
    assert told[-1].media[0].media_type == "image/png"


def main(program, transport):
    if transport == "stdio":  # The timeout is shorter than the long call, which reports progress.
        return use(StdioServer("node", [program, transport], idle_timeout=5))
    env = {"PATH": os.environ["PATH"], "PORT": str(PORT)}
    with subprocess.Popen(["node", program, transport], env=env) as server:
        try:
            while server.poll() is None and not is_listening():
                time.sleep(0.05)
            return use(HttpServer(f"http://127.0.0.1:{PORT}/mcp", idle_timeout=5))
        finally:
            server.kill()


def is_listening():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", PORT)) == 0


if __name__ == "__main__":
    main(*sys.argv[1:])
