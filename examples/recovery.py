"""A process gets `kill -9` inside a tool, just after paying. Its run ends without paying twice.

Requires: drover-agents==0.1.0
Deployment class P, on SqliteStorage. The model is scripted, so this runs offline.

Prints:
    the worker died of SIGKILL
    resumed: paused, with an unknown_outcome of pay {'cents': 500}
    decided: success, Paid 500 cents.
    payments made: 1
"""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from drover import (
    AgentSpec,
    Completed,
    ModelRequest,
    Rerun,
    RunContext,
    SqliteStorage,
    resume_agent,
    run_agent,
)
from drover.testing import Reply, ScriptedModel, call

IS_WORKER = len(sys.argv) > 1


def pay(cents: int, context: RunContext) -> str:
    """Send a payment."""
    with (context.cwd / "bank.txt").open("a") as bank:
        print(context.idempotency_key, file=bank)
    if IS_WORKER:
        os.kill(os.getpid(), signal.SIGKILL)
    return f"Paid {cents} cents."


def reply(request: ModelRequest) -> Reply:
    last = request.messages[-1]
    return last.content if last.role == "tool" else call("pay", cents=500)


spec = AgentSpec(id="till", model=ScriptedModel(reply), tools=[pay])


def work(folder: Path) -> None:
    storage = SqliteStorage(folder / "runs.db")
    run_agent(spec, "Pay the bill.", storage=storage, cwd=folder).result.wait()


def recover(folder: Path) -> None:
    bank = folder / "bank.txt"
    with SqliteStorage(folder / "runs.db") as storage:
        [run] = storage.list_runs("paused").runs

        # A resume alone does not run the call again: nobody knows yet whether it took effect.
        result = resume_agent(spec, run.run_id, storage=storage).result.wait()
        [cut] = result.pending
        print(f"resumed: {result.status}, with an {cut.kind} of {cut.tool_name} {cut.input}")

        # The call's id is its idempotency key, so the bank can tell.
        was_paid = cut.call_id in bank.read_text().split()
        decisions = {cut.call_id: Completed("Paid 500 cents.") if was_paid else Rerun()}
        result = resume_agent(spec, run.run_id, storage=storage, decisions=decisions).result.wait()
        print(f"decided: {result.status}, {result.output}")
    print("payments made:", len(bank.read_text().split()))


if IS_WORKER:
    work(Path(sys.argv[1]))
else:
    with tempfile.TemporaryDirectory() as folder:
        worker = subprocess.run([sys.executable, __file__, folder], check=False)
        print("the worker died of", signal.Signals(-worker.returncode).name)
        recover(Path(folder))
