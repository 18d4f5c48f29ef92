"""Two hosts share PostgreSQL. One is killed during a tool call, and the other settles its run.

Requires: drover-agents[postgres,server]==0.1.0
Deployment class DP, on PostgresStorage. Needs a database:

    DROVER_DB=postgresql://localhost/shop python examples/postgres/two_hosts.py

Prints:
    the first host called pack, and is killed
    success: The second host packed order A17.
"""

import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from drover import AgentSpec, ModelRequest, tool
from drover.client import Client
from drover.testing import Reply, ScriptedModel, call


@tool(idempotent=True)  # So it is safe to run again when its outcome is lost.
async def pack(order_id: str) -> str:
    """Pack an order."""
    if (name := os.environ["HOST_NAME"]) == "first":
        await anyio.sleep_forever()
    return f"The {name} host packed order {order_id}."


def reply(request: ModelRequest) -> Reply:
    last = request.messages[-1]
    return last.content if last.role == "tool" else call("pack", order_id="A17")


packer = AgentSpec(id="packer", model=ScriptedModel(reply), tools=[pack])


@contextmanager
def host(name: str) -> Iterator[Client]:
    """`drover serve`, killed at the end. The client waits for it to come up."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    token = secrets.token_urlsafe()
    serve = [sys.executable, "-m", "drover.cli", "serve", f"{__file__}:packer", f"--port={port}"]
    env = os.environ | {"HOST_NAME": name, "DROVER_API_TOKEN": token, "DROVER_LEASE_SECONDS": "3"}
    with subprocess.Popen(serve, env=env) as process:
        try:
            yield Client(f"http://127.0.0.1:{port}", token)
        finally:
            process.kill()


def main() -> None:
    key = secrets.token_hex(8)
    with host("first") as client:
        for event in client.submit("packer", "Pack order A17.", idempotency_key=key).events:
            if event.kind == "tool_call_start":
                print(f"the first host called {event.tool_name}, and is killed")
                break

    with host("second") as client:  # It takes the run once the first one's lease has lapsed.
        result = client.submit("packer", "Pack order A17.", idempotency_key=key).result.wait()
        print(f"{result.status}: {result.output}")


if __name__ == "__main__":
    if "DROVER_DB" not in os.environ:
        sys.exit("Set DROVER_DB to the URL of a PostgreSQL database.")
    main()
