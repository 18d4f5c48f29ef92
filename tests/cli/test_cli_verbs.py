"""The verbs on runs, as a script uses them."""

import json
import re
import subprocess
import sys

import pytest
from cli_agents import NASTY

from drover import AgentSpec, SqliteStorage, run_agent
from drover.cli.location import Location
from drover.cli.terminal import escaped
from drover.testing import ScriptedModel, call

RAW = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")


def advice(outcome, verb):
    return re.search(f"To {verb}: (.*)", outcome.err)[1]


def test_a_pipe_gets_only_the_answer_of_a_run_with_the_modules_options_and_services(drover):
    done = drover("run desk:agent", stdin=b"greet\n")
    assert (done.code, done.out) == (0, "Done: Hello, world\n")
    assert "→ greet {}" in done.err and "2 turns" in done.err


def test_a_run_pauses_with_no_terminal_and_the_commands_that_it_prints_finish_it(drover):
    paused = drover("run desk.py:agent pay --db 'my runs.db' --run-id='-$(a) b'")
    assert (paused.code, paused.out) == (3, "")
    assert "x" * 300 in paused.err
    assert drover(advice(paused, "approve")).out.startswith("Approved: → pay")
    assert drover(advice(paused, "resume"))[:2] == (0, "Done: paid 5\n")
    assert "approve pay, by ops" in drover("show --db 'my runs.db' -- '-$(a) b'").out


def test_calls_are_decided_only_if_they_are_named(drover):
    drover("run desk:agent twice --run-id r")
    first, second = json.loads(drover("show r --json").out)["pending"]
    assert first["call_id"] in drover("approve r").err
    assert drover(f"approve r {first['call_id']} typo").code == 1
    assert drover(f"approve r {first['call_id']}").code == 0
    assert json.loads(drover("deny r --all --reason Dear --json").out)["calls"] == [second]
    done = drover("resume r desk:agent")
    assert "← pay paid 1" in done.err
    assert "denied, and did not run. Dear" in drover("show r").out


def test_drift_is_refused_until_it_is_accepted(drover):
    drover("run desk:agent pay --run-id r")
    drover("approve r --all")
    refused = drover("resume r desk:changed")
    assert refused.code == 1 and refused.err.count("\n") == 1 and "--accept-drift" in refused.err
    assert drover("resume r desk:changed --accept-drift").code == 0


def test_each_status_has_its_exit_code_and_can_be_listed(drover):
    lines = ("desk:agent hi", "desk:agent fail", "desk:agent pay --run-id r", "desk:thrifty greet")
    assert [drover(f"run {line}").code for line in lines] == [0, 1, 3, 4]
    assert drover("cancel r").out == "Cancelled r.\n"
    listed = [line.split()[1] for line in drover("runs").out.splitlines()[1:]]
    assert listed == ["quota", "cancelled", "error", "success"]
    first = json.loads(drover("runs --status error --status success --limit 1 --json").out)
    older = drover(f"runs --status error --status success --cursor {first['cursor']}").out
    assert first["runs"][0]["status"] == "error" and "success" in older and "error" not in older


def test_a_local_run_does_not_wait_to_import_the_server_or_the_client():
    command = [sys.executable, "-X", "importtime", "-m", "drover.cli", "run", "desk:agent", "shout"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported & {"drover.cli.runners", "drover.client", "starlette"} == {"drover.cli.runners"}


def test_typed_input_and_output_are_json(drover):
    done = drover("""run desk:registry --agent typed '{"sizes": [1, 2]}'""")
    assert json.loads(done.out) == {"sizes": [1, 2]}


def test_a_subagents_calls_are_shown_under_its_name(drover):
    assert "  helper: → greet" in drover("run desk:registry delegate --agent boss").err


def test_a_subagents_call_is_approved_through_the_run_at_the_top(drover):
    paused = drover("run desk:registry entrust --agent boss")
    assert drover(advice(paused, "approve")).code == 0
    assert drover(advice(paused, "resume")).out == "Done: Done: paid 5\n"


def test_show_has_a_subagents_calls_beneath_the_call_that_started_it(drover):
    drover("run desk:registry delegate --agent boss --run-id r")
    inner = "  helper: → greet {}\n  helper: ← greet Hello, world\n← task"
    assert inner in drover("show r").out
    [steps] = json.loads(drover("show r --json").out)["inner_calls"].values()
    assert [step["event"]["kind"] for step in steps] == ["tool_call_start", "tool_call_end"]


def test_the_modules_state_lasts_as_long_as_a_conversation(drover):
    assert drover("chat desk:agent", b"count\ncount").out == "Done: 1\nDone: 2\n"


def test_chat_takes_a_line_at_a_time_and_can_be_carried_on(drover):
    first = drover("chat desk:agent", stdin=b"one\n\ntwo\n")
    assert first.out == "1 so far: one\n3 so far: two\n"
    assert drover(advice(first, "chat on"), stdin=b"three").out == "5 so far: three\n"


def test_json_is_exact_and_holds_nothing_that_a_tool_printed(drover):
    done = drover("run desk:agent shout --json")
    *events, result = map(json.loads, done.out.splitlines())
    assert NASTY in [event["text"] for event in events if event["kind"] == "assistant_text"]
    assert (result["kind"], result["status"]) == ("result", "success")
    assert done.out.isascii() and not RAW.search(done.out + done.err)


@pytest.mark.parametrize("text", ["shout", "pay", "fail"])
def test_control_characters_and_markup_are_shown_as_text(drover, text):
    for line in (f"run desk:agent {text} --run-id r", "show r --all", "show r"):
        shown = "".join(drover(line)[1:])
        assert not RAW.search(shown)
        assert "[red]a" in shown


def test_ordinary_text_is_not_escaped():
    text = "tab\there\nमी\u200cर 👩\u200d💻 naïve\u00a0日本 \\n"
    assert escaped(text) == text


def test_show_leaves_out_the_middle_of_a_long_run_unless_asked(drover):
    def step(n: int) -> int:
        return n

    model = ScriptedModel([*(call("step", n=n) for n in range(30)), "The end."])
    with SqliteStorage("drover.db") as storage:
        spec = AgentSpec(id="long", model=model, tools=[step])
        run_agent(spec, "Go", storage=storage, run_id="r").result.wait()
    assert re.search(r"> Go\n… 21 more messages.*The end", drover("show r").out, re.S)
    assert drover("show r --all").out.count("→ step") == 30


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run desk:agent", "no input"),
        ("run desk hi", "module:name"),
        ("run desk:tools hi", "not an AgentSpec"),
        ("run desk:registry hi", "--agent ID"),
        ("run desk:registry hi --agent nobody", "no agent 'nobody'"),
        ("chat desk:registry", "--agent ID"),
        ("run desk:typed {}", "sizes"),
        ("run desk:agent hi --run-id r", "paused"),
        ("run desk:agent hi --db no/folder.db", "folder"),
        ("run desk:agent hi --db a.db --host http://127.0.0.1", "either --db or --host"),
        ("runs --host 127.0.0.1", "URL looks like"),
        ("runs --db ''", "a file or a postgresql:// URL, not ''"),
        ("run desk:agent hi --db :memory:", "a file or a postgresql:// URL"),
        ("runs --db typo.db", "no database"),
        ("runs --db desk.py", "desk.py"),
        ("runs --status done", "one of"),
        ("runs --limit 0", "--limit"),
        ("show '\x1b[2J'", "no run"),
        ("shw", "show"),
        ("resume r", "drover resume r AGENT"),
        ("resume r desk:typed", "no agent 'agent'"),
        ("resolve r --all", "one of --completed"),
        ("resolve r --all --rerun", "no call whose outcome is unknown"),
    ],
)
def test_a_mistake_gets_one_line(drover, folder, line, cause):
    drover("run desk:agent pay --run-id r")
    code, out, err = drover(line)
    assert code in (1, 2) and out == "" and err.count("\n") == 1 and not RAW.search(err)
    assert cause in err
    assert [file.name for file in folder.glob("*.db")] == ["drover.db"]


def test_a_module_that_exits_is_a_mistake_like_any_other(drover, folder):
    (folder / "script.py").write_text(f"raise SystemExit({NASTY!a})")
    code, _, err = drover("run script.py:agent hi")
    assert code == 1 and "Cannot load 'script.py'" in err and not RAW.search(err)


def test_a_run_whose_model_fails_at_once_is_named(drover):
    assert "error  r  0 turns" in drover("run desk:agent fail --run-id r").err


def test_a_tools_traceback_starts_at_the_tool(drover, caplog):
    drover("run desk:agent shout")
    assert re.findall(r'File ".*", line \d+, in (\w+)', caplog.text) == ["shout"]


def test_a_printed_command_holds_no_password():
    location = Location("postgresql://app:hunter2@db/runs", None, "team")
    assert location.command("show", "r") == 'drover show r --schema team --db "$DROVER_DB"'


def test_run_ids_are_completed(drover, monkeypatch):
    for run_id in ("run_a", "'run_$(b)'", "other"):
        drover(f"run desk:agent hi --db x.db --run-id {run_id}")
    monkeypatch.setenv("_DROVER_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "drover show --db x.db ru")
    monkeypatch.setenv("COMP_CWORD", "4")
    assert drover("").out.split() == ["run_a"]


def test_a_host_on_a_read_only_database_stops_before_it_schedules(drover, monkeypatch, caplog):
    drover("run desk:agent hi")
    with open("drover.db", "r+b") as file:  # A later write version, which binds root too.
        file.seek(18)
        file.write(b"\3")
    monkeypatch.setenv("DROVER_API_TOKEN", "a-token-for-these-tests-only-0123456789")
    caplog.set_level("INFO", "drover.host")
    assert "readonly database" in drover("serve desk:agent --db drover.db --port 0").err
    assert "Start-up 5/10" in caplog.text and "scheduler" not in caplog.text
