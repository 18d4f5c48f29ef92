"""A run pauses for approval, another process decides with no spec, and the run is resumed.

Requires: drover-agents==0.1.0
Deployment class P, on SqliteStorage. The model is scripted, so this runs offline.

Prints:
    agent: paused
    ops:   approving refund {'order_id': 'A17', 'cents': 5000}
    agent: Refunded 5000 cents of order A17.
    audit: approve refund, by ops
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from drover import AgentSpec, Approve, ModelRequest, SqliteStorage, resume_agent, run_agent, tool
from drover.testing import Reply, ScriptedModel, call


@tool(needs_approval=True)
def refund(order_id: str, cents: int) -> str:
    """Refund part of an order."""
    return f"Refunded {cents} cents of order {order_id}."


def reply(request: ModelRequest) -> Reply:
    last = request.messages[-1]
    return last.content if last.role == "tool" else call("refund", order_id="A17", cents=5000)


def agent(storage: SqliteStorage) -> None:
    """The process that has the spec. It could as well exit while the run is paused."""
    spec = AgentSpec(id="support", model=ScriptedModel(reply), tools=[refund])
    paused = run_agent(spec, "Order A17 arrived broken.", storage=storage).result.wait()
    print("agent:", paused.status)

    print(subprocess.check_output([sys.executable, __file__, storage.path], text=True), end="")

    print("agent:", resume_agent(spec, paused.run_id, storage=storage).result.wait().unwrap())
    for ruling in storage.get_run(paused.run_id).decisions:
        print(f"audit: {ruling.verdict} {ruling.tool_name}, by {ruling.by}")


def ops(storage: SqliteStorage) -> None:
    """The process that has only the file, such as an admin page."""
    for run in storage.list_runs("paused").runs:
        for pending in storage.get_run(run.run_id).pending:
            if pending.kind == "approval":
                print("ops:   approving", pending.tool_name, pending.input)
                storage.decide(run.run_id, {pending.call_id: Approve()}, by="ops")


if len(sys.argv) > 1:
    ops(SqliteStorage(sys.argv[1]))
else:
    with tempfile.TemporaryDirectory() as folder, SqliteStorage(Path(folder, "runs.db")) as storage:
        agent(storage)
