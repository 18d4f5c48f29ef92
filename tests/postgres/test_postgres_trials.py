"""The scripts that put several real workers on one database, at a small size."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def output_of(*arguments, **env):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=os.environ | env)
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


@pytest.mark.timeout(400)
@pytest.mark.parametrize(
    "variant",
    [["--outage=4"], ["--bouncer"]],
    ids=["away for more than a lease", "through PgBouncer"],
)
def test_accepted_work_settles_once_through_kills_a_freeze_and_a_restart(variant):
    sizes = ["--kills=2", "--freezes=1", "--restarts=1", "--between=30"]
    printed = output_of("scripts/postgres_trials.py", *sizes, *variant)
    assert "submissions each settled once, in order.\nNo epoch had a second writer." in printed


def test_the_benchmark_measures_each_number_of_workers():
    printed = output_of("-m", "tests.bench.postgres", "--runs=60", "--repeats=1")
    rows = [line.strip("|").split("|") for line in printed.splitlines()[4:8]]
    assert [int(row[0]) for row in rows] == [1, 1, 2, 4]
    assert all(float(cell.replace(",", "")) > 0 for row in rows for cell in row)


def test_the_example_prints_what_its_docstring_says(url):
    example = "examples/postgres/two_hosts.py"
    promised = (ROOT / example).read_text().partition("Prints:\n")[2].partition('"""')[0]
    printed = output_of(example, DROVER_DB=url)
    assert printed.splitlines() == [line.strip() for line in promised.splitlines()]
