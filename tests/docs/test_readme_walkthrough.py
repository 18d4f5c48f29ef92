"""The README's walk-through, with its commands as written there, in a terminal."""

import os
import re
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import pexpect
import pytest

pytestmark = pytest.mark.integration  # It starts five processes, and one is a server.

ROOT = Path(__file__).parents[2]
SCRIPTS = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)
COMMANDS = re.findall(r"^drover .*", "".join(SCRIPTS), re.M)


@pytest.fixture
def typed(tmp_path):
    """Starts a command line in what stands for a clone, and checks how it exits."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {"PATH": path, "HOME": str(tmp_path), "TERM": "xterm", "NO_COLOR": "1"}

    @contextmanager
    def typed(line, exit_code=0):
        shell = pexpect.spawn(
            "bash", ["-c", f"exec {line}"], cwd=tmp_path, env=env, encoding="utf-8", timeout=60
        )
        with closing(shell):
            yield shell
            shell.expect(pexpect.EOF)
            assert shell.wait() == exit_code, shell.before

    return typed


def test_a_run_is_paused_at_its_approval_then_resumed_and_inspected(typed):
    run, resume, runs, show, ui = COMMANDS

    with typed(run, exit_code=3) as terminal:
        terminal.expect_exact("Approve?")
        terminal.sendintr()
        terminal.expect(r"drover resume (\S+) [^\r\x1b]*(?=[\r\x1b])")
        printed, run_id = terminal.match.group(0, 1)
    assert printed == resume.replace("RUN_ID", run_id)

    with typed(printed) as terminal:
        terminal.expect_exact("Approve?")
        terminal.sendline("y")
        terminal.expect_exact("Refunded 4200 cents")

    with typed(runs) as terminal:
        terminal.expect(f"{run_id}.*success")

    with typed(show.replace("RUN_ID", run_id)) as terminal:
        terminal.expect_exact("I have refunded $42.00")

    with typed(ui) as terminal:
        terminal.expect(r"(http://127\.0\.0\.1:\d+)/ui/#token=([\w-]+)\s")
        origin, token = terminal.match.groups()
        headers = {"Authorization": f"Bearer {token}"}
        with httpx.Client(base_url=origin, headers=headers, trust_env=False) as browser:
            assert "<html" in browser.get("/ui/").text
            assert browser.get(f"/v1/runs/{run_id}").json()["status"] == "success"
        terminal.sendintr()
