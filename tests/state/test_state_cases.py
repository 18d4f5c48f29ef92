"""The exported cases of `State`, on both adapters."""

import threading

import anyio
import pytest

from drover import MemoryStorage
from drover.testing.conformance import STATE_CASES


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@pytest.mark.parametrize("case", STATE_CASES, ids=lambda case: case.__name__)
def test_the_adapter_keeps_state(case, storage, backend):
    anyio.run(case, storage.ports, backend=backend)


def test_the_cases_run_where_there_are_no_threads(monkeypatch):
    monkeypatch.setattr(threading.Thread, "start", lambda _: pytest.fail("A thread was started."))
    monkeypatch.setattr("drover.concurrency.bridge.submit", lambda _: pytest.fail("It blocked."))
    for case in STATE_CASES:
        anyio.run(case, MemoryStorage().ports)
