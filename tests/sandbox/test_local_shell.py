"""`bash` in the unconfined sandbox, and the sandboxes that refuse it."""

import os
import subprocess
import sys

import anyio
import pytest

from drover import run_agent
from drover.sandbox.bubblewrap import BubblewrapSandbox
from drover.sandbox.local import LocalSandbox
from drover.testing import call
from drover.tools import bash

LOCAL = {"sandbox": LocalSandbox()}
# An orphan in a session of its own, which holds the output open.
STRAY = "(setsid sh -c 'echo $$ > p; mv p pid; exec sleep 60' &); until [ -e pid ]; do :; done"


def assert_stray_is_gone(root):
    assert not os.path.exists(f"/proc/{int((root / 'pid').read_text())}")


def refusal(agent, **options):
    spec = agent("done", tools=[bash])
    error = run_agent(spec, "go", **options).result.wait().error
    assert error.tag == "ConfigError" and not spec.model.requests
    return error.message


def test_a_sandbox_that_has_no_shell_or_cannot_confine_refuses_at_once(agent, root, monkeypatch):
    assert "no shell" in refusal(agent)
    assert "NUL" in refusal(agent, env={"A": "\0"}, **LOCAL)
    assert "not confined" in refusal(agent, sandbox=BubblewrapSandbox(readable=["/"]))
    monkeypatch.setenv("PATH", str(root))
    assert "Install" in refusal(agent, sandbox=BubblewrapSandbox())
    (root / "bwrap").write_text("#!/bin/sh\necho no namespaces >&2; exit 1")
    (root / "bwrap").chmod(0o700)
    assert "no namespaces" in refusal(agent, sandbox=BubblewrapSandbox())


@pytest.mark.parametrize(
    ("command", "told"),
    [
        ("echo a; echo b >&2; cat; exit 3", "a\nb\n[Exit code 3.]"),
        ("yes | head -1; printf '\\xff'", "y\n\ufffd"),
        ("kill -9 $$", "[Exit code 137.]"),
        (":", "[No output.]"),
    ],
)
def test_a_command_gives_its_output_and_exit_code(command, told, use):
    assert use(bash, LOCAL, command=command) == told


def test_a_command_gets_the_root_and_env_but_not_the_hosts_variables(root, use, monkeypatch):
    monkeypatch.setenv("HOST_ONLY", "leak")
    told = use(bash, {**LOCAL, "env": {"GIVEN": "yes"}}, command='echo "$PWD,$GIVEN,$HOST_ONLY"')
    assert told == f"{root},yes,\n"


def test_long_output_keeps_its_start_and_end(use):
    told = use(bash, LOCAL, command="seq 500000")
    assert told.startswith("1\n2\n") and told.endswith("\n500000\n")
    assert "bytes left out" in told and len(told) < 66_000


def test_a_background_child_ends_with_its_command(root, use):
    assert use(bash, LOCAL, command=f"{STRAY}; echo over") == "over\n"
    assert_stray_is_gone(root)


def test_a_timeout_is_a_result_with_the_output_so_far(root, use):
    told = use(bash, LOCAL, command=f"echo begun; {STRAY}; sleep 60", timeout=2)
    assert told == "begun\n[Killed at its timeout of 2 s.]"
    assert_stray_is_gone(root)


def test_abort_ends_every_process(root, agent, on_loop):
    async def main():
        spec = agent(call("bash", command=f"{STRAY}; sleep 60"), tools=[bash])
        handle = run_agent(spec, "go", cwd=root, **LOCAL)
        while not (root / "pid").exists():
            await anyio.sleep(0.01)
        handle.abort()
        return await handle.result

    assert on_loop(main).status == "cancelled"
    assert_stray_is_gone(root)


def test_a_command_ends_when_its_host_is_killed(root):
    program = """
import drover, drover.sandbox.local, drover.testing as t, drover.tools
model = t.ScriptedModel([t.call("bash", command="setsid sleep 600 > pipe & sleep 600")])
spec = drover.AgentSpec(id="a", model=model, tools=[drover.tools.bash])
drover.run_agent(spec, "go", sandbox=drover.sandbox.local.LocalSandbox()).result.wait()
"""
    os.mkfifo(root / "pipe")
    with (
        subprocess.Popen([sys.executable, "-c", program], cwd=root) as host,
        (root / "pipe").open() as pipe,
    ):
        host.kill()
        assert pipe.read() == ""  # Which returns once the last writer has died.
