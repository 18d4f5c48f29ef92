"""`make bench` still works. Each of its runs checks its own result."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.integration


def rows_of(module, *arguments):
    command = [sys.executable, "-m", f"tests.bench.{module}", "--rounds=1", *arguments]
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    return [line.strip("| ").split(" | ") for line in printed.partition("---|\n")[2].splitlines()]


def test_each_workload_is_measured_on_both_transports():
    rows = rows_of("workloads")
    assert len(rows) == 9
    assert all(float(cell.replace(",", "")) > 0 for row in rows for cell in row[2:4])


def test_features_are_measured_through_all_five_interfaces():
    rows = rows_of("matrix", "--features", "subagents", "stored")
    assert [len(re.findall(r"\([\d.]+x\)", " ".join(row))) for row in rows] == [5, 5]
