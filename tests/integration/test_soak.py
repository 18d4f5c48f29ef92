"""The soak tests at a small size, and the gauges that judge them."""

import contextlib
import os
import subprocess
import sys

import pytest
import soak
from soak_gauges import grown, sample

pytestmark = pytest.mark.integration


@pytest.mark.parametrize("size", ["library --runs 3200", "host --seconds 16"])
def test_nothing_grows_against_a_provider_that_stalls_drops_and_refuses(size):
    command = [sys.executable, soak.__file__, *size.split(), "--rounds", "8"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(fault in done.stdout for fault in ("429", "drop", "stall"))


def test_a_leak_is_noticed_and_a_cache_that_fills_is_not():
    with contextlib.ExitStack() as leaks:
        samples, cache = [sample()], [object() for _ in range(100_000)]
        for _ in range(7):
            for _ in range(10):
                leaks.enter_context(open(os.devnull))
            samples.append(sample())
        assert samples[-1]["blocks"] - samples[0]["blocks"] > len(cache) / 2
        assert grown(samples) == ["descriptors"]
