"""The command in a real pseudo-terminal, on a database and at a host."""

import contextlib
import io
import json
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pexpect
import psutil
import pytest


@contextlib.contextmanager
def terminal(line, **options):
    command = f"{sys.executable} -m drover.cli {line}"
    child = pexpect.spawn(command, encoding="utf-8", timeout=60, dimensions=(40, 200), **options)
    child.logfile_read, child.delaybeforesend = io.StringIO(), None
    child.ptyproc.delayafterclose = 0
    with child:
        yield child


def finish(child):
    child.expect(pexpect.EOF)
    return child.wait(), child.logfile_read.getvalue()


def answer(child, question, text):
    child.expect_exact(question)
    child.sendline(text)


@pytest.fixture(autouse=True)
def colours(monkeypatch):
    monkeypatch.setenv("TERM", "xterm-256color")


@pytest.fixture
def host(monkeypatch):
    monkeypatch.setenv("DROVER_API_TOKEN", "a-token-for-these-tests-only-0123456789")
    line = "-m drover.cli serve desk:registry --db host.db --port 0"
    with subprocess.Popen([sys.executable, *line.split()], stderr=subprocess.PIPE, text=True) as up:
        try:
            yield next(said.split()[-1] for said in up.stderr if "Listening on" in said)
        finally:
            up.kill()


def test_ctrl_c_at_a_question_pauses_and_a_resume_asks_again():
    with terminal("run desk:agent twice --run-id r") as child:
        answer(child, "Approve?", "")
        answer(child, "Approve?", "y")
        child.expect_exact("cents: 2")
        child.expect_exact("[l]ater: ")
        # Python's readline misses a signal that comes between its prompt and its wait for a key.
        while psutil.Process(child.pid).status() == psutil.STATUS_RUNNING:
            time.sleep(0.01)
        child.sendintr()
        code, shown = finish(child)
    assert code == 3 and "paid 1" in shown and "drover resume r desk:agent" in shown
    assert "\x1b[32m" in shown
    with terminal("resume r desk:agent") as child:
        answer(child, "Approve?", "n")
        answer(child, "Reason", "Too dear")
        code, shown = finish(child)
    assert code == 0 and "Done: This call was denied, and did not run. Too dear" in shown


@pytest.mark.integration
def test_ctrl_c_lets_a_running_tool_finish(folder):
    with terminal("run desk:agent hold --run-id r") as child:
        child.expect_exact("holding")
        child.sendintr()
        child.expect_exact("Pausing")
        (folder / "release").touch()
        code, shown = finish(child)
    assert code == 3 and "released" in shown and "drover resume r desk:agent" in shown


@pytest.mark.integration
def test_a_second_ctrl_c_leaves_and_the_calls_outcome_is_unknown(drover):
    with terminal("run desk:agent hold --run-id r") as child:
        child.expect_exact("holding")
        child.sendintr()
        child.expect_exact("Pausing")
        child.sendintr()
        code, shown = finish(child)
    assert code == 130 and "drover resume r desk:agent" in shown
    assert shown.rindex("\x1b[?25h") > shown.rindex("\x1b[?25l")  # The cursor is back.
    assert "hold may or may not have taken effect" in drover("show r").out
    waiting = drover("resume r desk:agent").err
    assert "To see what it did: drover show r" in waiting and "--rerun" in waiting
    assert drover("""resolve r --all --completed '{"ok": true}'""").code == 0
    assert drover("resume r desk:agent").out == 'Done: {"ok":true}\n'


@pytest.mark.integration
def test_a_chat_shows_no_colour_on_request_and_no_foreign_escape_ever(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    with terminal("chat desk:agent") as child:
        answer(child, "> ", "shout")
        child.expect_exact("success")
        child.expect_exact("> ")
        child.sendeof()
        code, shown = finish(child)
    assert code == 0 and "RuntimeError: [red]a\\x1b]0;title\\x07b\\x9b2Jc\\u202ed\\re" in shown
    assert not re.search("\x1b]|[\x07\x9b\u202e]|\x1b\\[(\\d;)?3\\dm", shown)


@pytest.mark.integration
def test_the_verbs_work_at_a_host(drover, host, monkeypatch):
    with terminal(f"run agent pay --host {host}") as child:
        answer(child, "Approve?", "y")
        code, shown = finish(child)
    assert code == 0 and shown.count("Done: paid 5") == 1

    def paused():
        lines = drover(f"run agent pay --json --host {host}").out.splitlines()
        return json.loads(lines[-1])["run_id"]

    assert "queued" in drover(f"approve {paused()} --all --host {host}").err
    assert "queued" in drover(f"deny {paused()} --all --db host.db").err
    run_id = paused()
    assert "--host" in drover(f"resume {run_id} desk:agent --db host.db").err
    assert drover(f"resume {run_id} --host {host}").code == 3
    assert drover(f"cancel {run_id} --host {host}").code == 0
    for verb in (f"show {run_id} --json", f"show {run_id}", "runs --status cancelled"):
        assert drover(f"{verb} --host {host}") == drover(f"{verb} --db host.db")
    assert drover(f"""run typed '{{"sizes":[1,2]}}' --host {host}""").out == '{"sizes":[1,2]}\n'
    assert drover(f"chat agent --host {host}", b"a\nb").out == "1 so far: a\n3 so far: b\n"
    lead = json.loads(drover(f"run boss delegate --json --host {host}").out.splitlines()[-1])
    shown = drover(f"show {lead['run_id']} --host {host}")
    assert "helper: ← greet" in shown.out and shown == drover(f"show {lead['run_id']} --db host.db")
    assert "sizes" in drover(f"run typed {{}} --host {host}").err
    monkeypatch.setenv("DROVER_API_TOKEN", "wrong")
    assert "Set DROVER_API_TOKEN" in drover(f"runs --host {host}").err


@pytest.mark.integration
def test_show_has_the_calls_of_a_subagents_program_that_died(drover, folder):
    shutil.copy(Path(__file__).with_name("cli_dying_program.py"), folder / "dying.py")
    with terminal("run dying:registry go --agent lead --run-id r") as child:
        assert finish(child)[0] == 9
    shown = drover("show r").out
    assert re.findall(r"^( *)clerk: (. \w+)", shown, re.M) == [
        ("  ", "→ run_code"),
        ("    ", "→ charge"),
        ("    ", "← charge"),
        ("    ", "→ ship"),
        ("    ", "✗ ship"),
    ]
    assert re.search("✗ ship .*may have taken effect", shown)


@pytest.mark.integration
def test_a_run_that_is_cancelled_from_elsewhere_exits_with_5(drover, folder):
    with terminal("run desk:agent hold --run-id r") as child:
        child.expect_exact("holding")
        (folder / "release").touch()
        child.expect_exact("released")
        assert drover("cancel r").code == 0
        code, shown = finish(child)
    assert code == 5 and "cancelled" in shown and "To resume" not in shown
    assert "CancelledError" not in drover("show r").out


def test_a_question_whose_terminal_is_gone_leaves_the_run_paused_though_sighup_is_ignored(drover):
    def as_under_nohup():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    with terminal("run desk:agent pay --run-id r", preexec_fn=as_under_nohup) as child:
        child.expect_exact("[l]ater: ")
        child.ptyproc.fileobj.close()
        code = psutil.Process(child.pid).wait(30)
        child.ptyproc.terminated = True
    assert code == 3 and "paused" in drover("show r").out
