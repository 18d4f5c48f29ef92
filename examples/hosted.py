"""A host accepts a refund, is killed while that waits for approval, and its successor settles it.

Requires: drover-agents[server]==0.1.0
Deployment class DN, on SqliteStorage. The model is scripted, so this runs offline.
To serve its agent yourself: drover serve examples/hosted.py:agents --db runs.db

Prints:
    paused: refund {'order_id': 'A17', 'cents': 5000}
    the same key gives the same run: True
    success: Refunded 5000 cents of order A17.
    audit: approve refund, by api-token for finance
"""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from drover import AgentSpec, Approve, ModelRequest, static_registry, tool
from drover.client import Client
from drover.testing import Reply, ScriptedModel, call


@tool(needs_approval=True)
def refund(order_id: str, cents: int) -> str:
    """Refund part of an order."""
    return f"Refunded {cents} cents of order {order_id}."


def reply(request: ModelRequest) -> Reply:
    last = request.messages[-1]
    return last.content if last.role == "tool" else call("refund", order_id="A17", cents=5000)


agents = static_registry(
    {"support": AgentSpec(id="support", model=ScriptedModel(reply), tools=[refund])}
)


@contextmanager
def host(db: Path, port: int, token: str) -> Iterator[None]:
    """`drover serve`, killed at the end. The client waits for it to come up."""
    serve = [sys.executable, "-m", "drover.cli", "serve", f"{__file__}:agents"]
    env = os.environ | {"DROVER_API_TOKEN": token}
    with subprocess.Popen([*serve, "--db", db, "--port", str(port)], env=env) as process:
        try:
            yield
        finally:
            process.kill()


def main(db: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    token = secrets.token_urlsafe()
    client = Client(f"http://127.0.0.1:{port}", token)
    complaint = "Order A17 arrived broken."

    with host(db, port, token):
        paused = client.submit("support", complaint, idempotency_key="ticket-1").result.wait()
        [pending] = paused.pending
        print(f"{paused.status}: {pending.tool_name} {pending.input}")

    with host(db, port, token):
        again = client.submit("support", complaint, idempotency_key="ticket-1")
        print("the same key gives the same run:", again.run_id == paused.run_id)
        handle = client.resume(paused.run_id, {pending.call_id: Approve()}, on_behalf_of="finance")
        result = handle.result.wait()
        print(f"{result.status}: {result.output}")
        for ruling in client.get_run(result.run_id).decisions:
            print(f"audit: {ruling.verdict} {ruling.tool_name}, by {ruling.by}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "runs.db"))
