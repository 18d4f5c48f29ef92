"""Stored runs in processes that end, race and are killed."""

import subprocess
import sys
from pathlib import Path

import pytest
import stored_program
from stored_program import payer

pytestmark = pytest.mark.parametrize("storage", ["sqlite"], indirect=True)


def command(folder, *arguments):
    return [sys.executable, stored_program.__file__, folder, *arguments]


@pytest.mark.parametrize("how", ["ctrl-c", "return"])
@pytest.mark.parametrize("place", ["blocking", "asyncio", "trio"])
@pytest.mark.parametrize("kind", ["sync", "async"])
def test_the_end_of_a_program_pauses_its_run_once_the_tool_has_finished(
    storage, resume, records, tmp_path, how, place, kind
):
    program = command(tmp_path, "end_during_a_call", how, place, kind)
    done = subprocess.run(program, capture_output=True, text=True, timeout=60)
    assert done.stderr.endswith("KeyboardInterrupt\n") if how == "ctrl-c" else not done.stderr
    *_, result, ending = records()
    assert (result.get("content"), ending.get("status")) == ("paid", "paused")
    assert resume(payer(tmp_path)).output == "Done."
    assert (tmp_path / "paid").read_text() == "once\n"


def test_of_eight_racing_processes_exactly_one_proceeds(storage, start, tmp_path):
    start(payer(tmp_path, needs_approval=True))
    ends = subprocess.check_output(command(tmp_path, "race"), text=True, timeout=90).split()
    assert sorted(ends) == ["Done."] + ["ResumeError"] * 7
    assert (tmp_path / "paid").read_text() == "once\n"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_does_not_keep_its_dead_parents_claim(storage, resume, tmp_path, method):
    program = command(tmp_path, "die_and_leave_a_child", method)
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        try:
            assert parent.stdout.readline() == b"running\n"
            assert "'running'" in resume(payer(tmp_path)).error.message
        finally:
            parent.kill()
        parent.wait()
        assert [call.kind for call in resume(payer(tmp_path)).pending] == ["unknown_outcome"]
        assert parent.communicate(b"\n")[0] == b"alive\n"


def test_killed_runs_lose_nothing_and_repeat_nothing(storage):
    script = Path(__file__).parents[2] / "scripts" / "kill_trials.py"
    done = subprocess.run([sys.executable, script, "15"], capture_output=True, text=True)
    assert done.stdout.startswith("15 trials, 0 failed"), done.stdout + done.stderr
