"""Time a pass in a Dynamic Worker, in stored runs on a real workerd.

    python scripts/codemode_worker_speed.py

The model answers at once and in process. Each run has two turns and one pass.
"""

import statistics
import sys
import tempfile
import time
import uuid
from pathlib import Path

TESTS = Path(__file__).parents[1] / "tests"
TOKEN = "a-token-for-the-benchmark"
HEADERS = {"authorization": f"Bearer {TOKEN}", "idempotency-key": "k"}
EMPTY = "return 98"
FIFTY = "let last; for (let n = 0; n < 50; n++) last = await tools.double({n}); return last"


def run(server, code):
    """The milliseconds from submitting to a new conversation until its events have ended."""
    began = time.perf_counter()
    receipt = server.http.post(
        f"/v1/conversations/{uuid.uuid4().hex}/submissions",
        headers=HEADERS,
        json={"agent": "desk", "input": code},
    )
    path = f"/v1/runs/{receipt.raise_for_status().json()['run_id']}"
    server.http.get(f"{path}/events", headers=HEADERS)
    seconds = time.perf_counter() - began
    view = server.http.get(path, headers=HEADERS).json()
    assert view["output"] == "98", view
    return seconds * 1000


def measure(server):
    try:
        server.start().http.get("/readyz").raise_for_status()  # Loads Python.
        cold = run(server, EMPTY)
        for _ in range(5):  # V8 is still optimising.
            run(server, FIFTY)
        warm = [statistics.median(run(server, code) for _ in range(15)) for code in (EMPTY, FIFTY)]
        return cold, *warm
    finally:
        server.kill()


def main():
    sys.path.insert(0, str(TESTS / "cloudflare"))
    from workerd_server import Workerd

    target = f"{TESTS / 'codemode' / 'codemode_desk.py'}:desk"
    with tempfile.TemporaryDirectory() as folder:
        server = Workerd(target, Path(folder), env={"DROVER_API_TOKEN": TOKEN}, code_mode=True)
        rounds = [measure(server) for _ in range(3)]
    cold, warm, fifty = map(statistics.median, zip(*rounds, strict=True))
    print(f"The first run with a pass, once Python is loaded: {cold:.0f} ms")
    print(f"A later run, whose pass makes no call: {warm:.0f} ms")
    print(f"A later run, whose pass makes 50 calls in turn: {fifty:.0f} ms")


if __name__ == "__main__":
    main()
