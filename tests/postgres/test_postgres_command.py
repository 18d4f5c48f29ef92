"""The `drover` command on PostgreSQL."""

import os
import subprocess
import sys
from pathlib import Path

AGENT = f"{Path(__file__).parents[2] / 'examples' / 'support.py'}:agent"


def test_a_run_is_approved_and_resumed_through_a_url(url):
    def drover(*words):
        command = [sys.executable, "-m", "drover.cli", *words]
        env = {**os.environ, "DROVER_DB": url}
        return subprocess.run(command, env=env, input="", capture_output=True, text=True)

    assert drover("runs").returncode == 1  # Reading makes no tables.
    paused = drover("run", AGENT, "A17", "--run-id", "r")
    assert paused.returncode == 3 and "postgresql" not in paused.stderr
    assert drover("approve", "r", "--all").returncode == 0
    assert drover("resume", "r", AGENT).stdout.startswith("I have refunded")
