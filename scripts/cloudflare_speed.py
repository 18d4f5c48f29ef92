"""Time the Cloudflare host on a real workerd: its cold start, a new object, and a turn.

    python scripts/cloudflare_speed.py [--rounds N]

The model answers at once and in process. Each turn but the last has one call.
"""

import argparse
import statistics
import sys
import tempfile
import time
import uuid
from pathlib import Path

import psutil

TESTS = Path(__file__).parents[1] / "tests" / "cloudflare"
TOKEN = "a-token-for-the-benchmark"
LONG = 41

AGENTS = """
from drover import AgentSpec
from drover.testing import ScriptedModel, call

async def look(step: int):
    return "x" * 200

def reply(request):
    model.requests.clear()
    step = len(request.messages) // 2 + 1
    return call("look", step=step) if step < int(request.messages[0].content) else "Done."

model = ScriptedModel(reply)
clerk = AgentSpec(id="clerk", model=model, tools=[look])
"""


def run(server, turns):
    """The seconds from submitting to a new conversation until its events have ended."""
    headers = {"authorization": f"Bearer {TOKEN}", "idempotency-key": "k"}
    began = time.perf_counter()
    receipt = server.http.post(
        f"/v1/conversations/{uuid.uuid4().hex}/submissions",
        headers=headers,
        json={"agent": "clerk", "input": str(turns)},
    )
    path = f"/v1/runs/{receipt.raise_for_status().json()['run_id']}"
    server.http.get(f"{path}/events", headers=headers)
    seconds = time.perf_counter() - began
    view = server.http.get(path, headers=headers).json()
    assert (view["status"], view["turns"]) == ("success", turns), view
    return seconds


def measure(server):
    began = time.perf_counter()
    server.start()
    run(server, 1)
    cold = time.perf_counter() - began
    memory = psutil.Process(server.process.pid).memory_info().rss / 2**20
    for _ in range(5):  # V8 is still optimising.
        run(server, LONG)
    short, long = (statistics.median(run(server, n) for _ in range(15)) for n in (1, LONG))
    return cold, short * 1000, (long - short) / (LONG - 1) * 1000, memory


def main():
    sys.path.insert(0, str(TESTS))
    from workerd_server import Workerd

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    count, rounds = parser.parse_args().rounds, []
    with tempfile.TemporaryDirectory() as folder:
        (module := Path(folder, "clerks.py")).write_text(AGENTS)
        server = Workerd(f"{module}:clerk", Path(folder, "out"), env={"DROVER_API_TOKEN": TOKEN})
        for _ in range(count):
            try:
                rounds.append(measure(server))
            finally:
                server.kill()
    cold, short, turn, memory = map(statistics.median, zip(*rounds, strict=True))
    print(f"From starting workerd to the first settled run: {cold:.2f} s, {memory:.0f} MiB")
    print(f"A run of one turn in a new object: {short:.1f} ms")
    print(f"Each further turn, with its call: {turn:.2f} ms")


if __name__ == "__main__":
    main()
