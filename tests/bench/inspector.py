"""Times the commands, and the inspector's requests, on 100,000 runs and a run of 2,000 turns.

It needs about 200 MB of temporary disk.
"""

import argparse
import asyncio
import statistics
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import httpx
import inspector_demo

from tests.bench.hosting import DROVER

REQUESTS = [
    "overview?limit=50",
    "overview?limit=50&cursor=50000",
    "overview?limit=50&status=paused",
    "overview?limit=50&agent_id=absent",
    "audit",
    "runs/long",
    "runs/long/events",
]


def report(name: str, work) -> None:
    seconds = statistics.median(timeit.repeat(work, number=1, repeat=5))
    print(f"{name:46}{seconds * 1000:8.0f} ms", flush=True)


def time_commands(db: Path) -> None:
    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    libraries = "import typer, rich.console"
    report(libraries, partial(run, [sys.executable, "-c", libraries]))
    report("drover --help", partial(run, [*DROVER, "--help"]))
    for words in ("runs", "show long"):
        report(f"drover {words}", partial(run, [*DROVER, *words.split(), "--db", db]))


def time_requests(db: Path) -> None:
    with subprocess.Popen([*DROVER, "ui", "--db", db], stdout=subprocess.PIPE, text=True) as ui:
        try:
            url, token = ui.stdout.readline().strip().split("/ui/#token=")
            with httpx.Client(base_url=url, headers={"authorization": f"Bearer {token}"}) as http:
                for path in REQUESTS:
                    report(path, lambda path=path: http.get(f"/v1/{path}").raise_for_status())
        finally:
            ui.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--db", type=Path, help="one that inspector_demo.py has filled already")
    given = parser.parse_args().db
    with tempfile.TemporaryDirectory() as temporary:
        db = given or Path(temporary, "runs.db")
        if not given:
            asyncio.run(inspector_demo.main(db, runs=100_000, turns=2000))
        time_requests(db)
        time_commands(db)
