"""An odd argument ends the command with a message, and never with a traceback."""

import io
import logging
import sys

import pytest
from fuzzing import ODD_TEXTS, cases
from hypothesis import given
from hypothesis import strategies as st
from stored_agents import answer, gated

from drover import SqliteStorage
from drover.cli import main

pytestmark = pytest.mark.integration

# `@` takes the odd text. None of these listens, connects, or writes to a path that it is given.
LINES = [
    "@",
    "run @ go",
    "run desk.py:@ go",
    "run desk.py:agent @",
    "run desk.py:agent go --conversation @",
    "resume desk.py:agent @",
    "runs --status @",
    "runs --limit @",
    "runs --db @",
    "show @",
    "approve @",
    "approve r @",
    "deny r @",
    "deny r --reason @",
    "resolve r @",
    "cancel @",
    "verify --db @",
    "safety-stop @",
]
PASSABLE = [text.replace("\ud800", "\udcff") for text in ODD_TEXTS if "\0" not in text]


@pytest.fixture
def drover(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(logging.getLogger("drover"), "filters", [])

    def run(arguments):
        monkeypatch.chdir(folder := tmp_path_factory.mktemp("command"))
        monkeypatch.setenv("DROVER_DB", "runs.db")
        monkeypatch.setattr(sys, "argv", ["drover", *arguments])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO()))
        (folder / "desk.py").write_text("from stored_agents import gated\nagent = gated()")
        with SqliteStorage("runs.db") as storage:
            answer(storage, gated(), run_id="r")
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code

    yield run
    for name in ("desk", "_drover_desk"):
        sys.modules.pop(name, None)


@cases(60)
@given(st.sampled_from(LINES), st.sampled_from(PASSABLE))
def test_an_odd_argument(drover, capsys, line, odd):
    code = drover([word.replace("@", odd) for word in line.split()])
    shown = f"{code}{''.join(capsys.readouterr())}"
    assert "\x1b[2J" not in shown and "Traceback" not in shown
