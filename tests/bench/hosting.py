"""A real host in a process of its own, and work for its queue."""

import asyncio
import contextlib
import os
import socket
import subprocess
import sys

from drover_effect import submission_of

DROVER = [sys.executable, "-m", "drover.cli"]
TOKEN = "a-token-for-the-benchmark"
CLERK_TURNS = 3


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def host(db, agents="tests.bench.clerk:clerk", **env):
    """Gives its port and its process id."""
    port = free_port()
    with subprocess.Popen(
        [*DROVER, "serve", agents, "--db", db, "--port", str(port)],
        env=os.environ | {"DROVER_API_TOKEN": TOKEN} | env,
        stderr=subprocess.PIPE,
    ) as process:
        try:
            assert any(b"Listening on" in line for line in process.stderr), "It did not start."
            yield port, process.pid
        finally:
            process.kill()


async def admit(ledger, runs, at_once):
    """Queues runs of the clerk, each in its own conversation."""

    async def lane(numbers):
        for n in numbers:
            asked = f"c{n}", "clerk", str(CLERK_TURNS)
            await ledger.admit(submission_of(*asked, key="k", tenant=None, principal="p"))

    await asyncio.gather(*(lane(range(first, runs, at_once)) for first in range(at_once)))
