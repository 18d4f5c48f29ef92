"""A lead hands two orders to clerks in parallel. One clerk needs approval, and the lead pauses.

Requires: drover-agents==0.1.0
Deployment class P, on SqliteStorage. The models are scripted, so this runs offline.

Prints:
    paused for refund {'order_id': 'B52', 'cents': 90000}
    Refunded 500 cents of A17. Refunded 90000 cents of B52.
    6 turns in all
"""

import tempfile
from pathlib import Path

from pydantic import BaseModel

from drover import (
    AgentSpec,
    Approve,
    ModelRequest,
    SqliteStorage,
    resume_agent,
    run_agent,
    static_registry,
    tool,
)
from drover.testing import Reply, ScriptedModel, call


class Complaint(BaseModel):
    order_id: str
    cents: int


@tool(needs_approval=lambda cents: cents > 10_000)
def refund(order_id: str, cents: int) -> str:
    """Refund part of an order."""
    return f"Refunded {cents} cents of {order_id}."


def clerk_says(request: ModelRequest) -> Reply:
    last = request.messages[-1]
    if last.role == "tool":
        return last.content
    return call("refund", **Complaint.model_validate_json(last.content).model_dump())


def lead_says(request: ModelRequest) -> Reply:
    if results := [message.content for message in request.messages if message.role == "tool"]:
        return " ".join(results)
    return [
        call("task", agent_type="clerk", prompt={"order_id": "A17", "cents": 500}),
        call("task", agent_type="clerk", prompt={"order_id": "B52", "cents": 90_000}),
    ]


clerk = AgentSpec(
    id="clerk",
    description="Settles one complaint.",
    model=ScriptedModel(clerk_says),
    input_type=Complaint,
    tools=[refund],
)
lead = AgentSpec(id="lead", model=ScriptedModel(lead_says), subagents=["clerk"])
agents = static_registry({"clerk": clerk})

with tempfile.TemporaryDirectory() as folder, SqliteStorage(Path(folder, "runs.db")) as storage:
    handle = run_agent(lead, "Settle today's complaints.", storage=storage, agent_registry=agents)
    [pending] = handle.result.wait().pending
    print("paused for", pending.tool_name, pending.input)

    decisions = {pending.call_id: Approve()}
    result = resume_agent(
        lead, handle.run_id, storage=storage, agent_registry=agents, decisions=decisions
    ).result.wait()
    print(result.unwrap())
    print(result.turns, "turns in all")
