"""Measurements. Run each from the checkout's root, as `python -m tests.bench.NAME`."""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

# The helpers that pytest finds through `pythonpath`, or beside a test.
sys.path += [str(ROOT / folder) for folder in ("scripts", "tests/models", "tests/cloudflare")]
