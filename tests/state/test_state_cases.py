"""The exported cases of `State`, on both adapters."""

import subprocess
import sys

import anyio
import pytest

from drover.testing.conformance import STATE_CASES


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@pytest.mark.parametrize("case", STATE_CASES, ids=lambda case: case.__name__)
def test_the_adapter_keeps_state(case, storage, backend):
    anyio.run(case, storage.ports, backend=backend)


def test_the_cases_need_no_thread_and_no_pytest():
    program = """
import sys, threading, anyio, drover
from drover.testing.conformance import STATE_CASES
del threading.Thread.start
for case in STATE_CASES:
    anyio.run(case, drover.MemoryStorage().ports)
print("pytest" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "False\n", done.stderr
