"""Real hosts, killed at random and in each step of shutdown."""

import subprocess
import sys
from pathlib import Path

import pytest

TRIALS = Path(__file__).parents[2] / "scripts" / "host_kill_trials.py"


@pytest.mark.integration
def test_accepted_work_settles_once_though_the_host_is_killed():
    sizes = ["--submissions=720", "--conversations=72", "--kills=18"]
    done = subprocess.run([sys.executable, TRIALS, *sizes], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    assert done.stdout.startswith("720 submissions each settled once, in order.")
