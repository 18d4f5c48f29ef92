"""Time the Cloudflare host on a real workerd: its cold start, a turn, and a Dynamic Worker."""

import statistics
import tempfile
import time
import uuid
from pathlib import Path

import psutil
from workerd_server import Workerd

from tests.bench import ROOT
from tests.bench.figures import medians
from tests.bench.hosting import TOKEN

HEADERS = {"authorization": f"Bearer {TOKEN}", "idempotency-key": "k"}
ROUNDS, LONG = 3, 41
EMPTY = "return 98"
FIFTY = "let last; for (let n = 0; n < 50; n++) last = await tools.double({n}); return last"


def run(server, agent, text, **expected):
    """The milliseconds from submitting to a new conversation until its events have ended."""
    began = time.perf_counter()
    receipt = server.http.post(
        f"/v1/conversations/{uuid.uuid4().hex}/submissions",
        headers=HEADERS,
        json={"agent": agent, "input": text},
    )
    path = f"/v1/runs/{receipt.raise_for_status().json()['run_id']}"
    server.http.get(f"{path}/events", headers=HEADERS)
    seconds = time.perf_counter() - began
    view = server.http.get(path, headers=HEADERS).json()
    assert view["status"] == "success" and expected.items() <= view.items(), view
    return seconds * 1000


def once_warm(timed, small, large):
    for _ in range(5):  # V8 is still optimising.
        timed(large)
    return [statistics.median(timed(size) for _ in range(15)) for size in (small, large)]


def turn_costs(server):
    def timed(turns):
        return run(server, "clerk", str(turns), turns=turns)

    began = time.perf_counter()
    server.start()
    timed(1)
    cold = time.perf_counter() - began
    memory = psutil.Process(server.process.pid).memory_info().rss / 2**20
    short, long = once_warm(timed, 1, LONG)
    return cold, memory, short, (long - short) / (LONG - 1)


def pass_costs(server):
    def timed(code):
        return run(server, "desk", code, output="98")

    server.start().http.get("/readyz").raise_for_status()  # Loads Python.
    return timed(EMPTY), *once_warm(timed, EMPTY, FIFTY)


def over_starts(measure, target, **options):
    rounds, env = [], {"DROVER_API_TOKEN": TOKEN}
    with tempfile.TemporaryDirectory() as folder:
        server = Workerd(str(ROOT / target), Path(folder), env=env, **options)
        for _ in range(ROUNDS):
            try:
                rounds.append(measure(server))
            finally:
                server.kill()
    return medians(rounds)


if __name__ == "__main__":
    cold, memory, short, turn = over_starts(turn_costs, "tests/bench/clerk.py:clerk")
    print(f"From starting workerd to the first settled run: {cold:.2f} s, {memory:.0f} MiB")
    print(f"A run of one turn in a new object: {short:.1f} ms")
    print(f"Each further turn, with its call: {turn:.2f} ms")
    desk = "tests/codemode/codemode_desk.py:desk"
    cold, warm, fifty = over_starts(pass_costs, desk, code_mode=True)
    print(f"The first run with a pass, once Python is loaded: {cold:.0f} ms")
    print(f"A later run, whose pass makes no call: {warm:.0f} ms")
    print(f"A later run, whose pass makes 50 calls in turn: {fifty:.0f} ms")
