"""Storages, and other processes that use the same file."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from drover import MemoryStorage, SqliteStorage

_PRELUDE = f"""
import os, sys
sys.path.insert(0, {str(Path(__file__).parent)!r})
from drover import *
from stored_agents import *
path = sys.argv[1]
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.db"


@pytest.fixture
def sqlite(path):
    with SqliteStorage(path) as storage:
        yield storage


@pytest.fixture(params=["memory", "sqlite"])
def storage(request):
    return MemoryStorage() if request.param == "memory" else request.getfixturevalue("sqlite")


@pytest.fixture
def spawn(path):
    """Starts a program that has drover's names, those of `stored_agents`, and `path`."""
    children = []

    def start(program):
        # Python 3.12 warns of any fork beside threads.
        flags = ["-W", "error", "-W", "ignore:This process:DeprecationWarning"]
        command = [sys.executable, "-u", *flags, "-c", _PRELUDE + textwrap.dedent(program), path]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        children.append(subprocess.Popen(command, text=True, **pipes))
        return children[-1]

    yield start
    for child in children:
        with child:
            child.kill()
