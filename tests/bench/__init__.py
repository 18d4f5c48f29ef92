"""Measurements. Run each from the checkout's root, as `python -m tests.bench.NAME`."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

# The helpers that pytest finds through `pythonpath`, or beside a test.
sys.path += [str(ROOT / folder) for folder in ("scripts", "tests/models", "tests/cloudflare")]

# An installed package has its bytecode. Without any, each new process would time the compiler.
if os.environ.pop("PYTHONDONTWRITEBYTECODE", None):
    os.environ["PYTHONPYCACHEPREFIX"] = str(ROOT / ".venv" / "bytecode")
