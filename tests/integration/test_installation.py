"""drover works when installed the way a user installs it, away from the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.integration

ROOT = Path(__file__).parents[2]


def run(*command: object, cwd: Path) -> str:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder: Path) -> str:
    """Built by way of the sdist, so that both are checked."""
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT, cwd=folder)
    return next(folder.glob("*.whl")).as_uri()


def git_url(folder: Path) -> str:
    """Gives what is committed, not what is in the work tree."""
    # The pip that comes with Python 3.11 refuses a git URL with no host.
    return ROOT.as_uri().replace("file://", "git+file://localhost", 1)


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_readmes_first_example_runs_once_installed(source, weights, tmp_path):
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    (tmp_path / "example.py").write_text(example)
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    python = tmp_path / "venv" / "bin" / "python"
    requirement = f"drover-agents[local] @ {source(tmp_path)}"
    run(python, "-m", "pip", "install", "--no-compile", requirement, cwd=tmp_path)

    answer = run(python, "example.py", cwd=tmp_path).splitlines()[-1]

    # Only the example's tool knows this number.
    assert re.search(r"locker (\d+)", example)[1] in answer
    (packages,) = tmp_path.glob("venv/lib/python*/site-packages")
    for name in (
        "drover/py.typed",
        "drover_effect/py.typed",
        "drover/inspector/static/index.html",
        "drover/models/local/chatml_tools.jinja",
    ):
        assert (packages / name).is_file()
