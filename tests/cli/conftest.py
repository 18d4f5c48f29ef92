import io
import logging
import shlex
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from drover.cli import main


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """An empty working folder, but for `desk.py`."""
    shutil.copy(Path(__file__).with_name("cli_agents.py"), tmp_path / "desk.py")
    monkeypatch.chdir(tmp_path)
    for name in ("DROVER_DB", "DROVER_DB_SCHEMA", "NO_COLOR", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LOGNAME", "ops")
    return tmp_path


@pytest.fixture
def drover(monkeypatch, capsys):
    """Runs a command line in this process, with no terminal."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(logging.getLogger("drover"), "filters", [])

    def run(line, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["drover", *shlex.split(line.removeprefix("drover "))])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as stop:
            main()
        code, (out, err) = stop.value.code, capsys.readouterr()
        is_message = isinstance(code, str)
        return Outcome(1, out, f"{err}{code}\n") if is_message else Outcome(code or 0, out, err)

    yield run
    for name in ("desk", "_drover_desk"):
        sys.modules.pop(name, None)
