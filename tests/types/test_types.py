"""Every other file here must satisfy mypy and pyright, with no ignore comment left unused."""

import json
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve()
ROOT = HERE.parents[2]
CASES = sorted(path for path in HERE.parent.glob("*.py") if path != HERE)


def check(*command):
    assert CASES
    done = subprocess.run(
        [sys.executable, "-m", *command], cwd=ROOT, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_mypy_agrees():
    check("mypy", "--strict", "--warn-unused-ignores", *CASES)


def test_pyright_agrees(tmp_path):
    config = {
        "include": [os.path.relpath(path, tmp_path) for path in CASES],
        "extraPaths": [str(ROOT)],
        "typeCheckingMode": "standard",
        "enableTypeIgnoreComments": False,  # Those are mypy's, and would hide pyright's errors.
        "reportUnnecessaryTypeIgnoreComment": "error",
    }
    (tmp_path / "pyrightconfig.json").write_text(json.dumps(config))
    check("pyright", "--project", tmp_path, "--pythonpath", sys.executable)
