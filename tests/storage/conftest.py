"""Other processes that use the same file as the `sqlite` fixture."""

import textwrap
from pathlib import Path

import pytest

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
def spawn(start_python, path):
    """Starts a program that has drover's names, those of `stored_agents`, and `path`."""
    return lambda program: start_python(_PRELUDE + textwrap.dedent(program), path)
