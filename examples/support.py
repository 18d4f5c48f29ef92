"""An agent for the terminal, whose refunds need approval.

    drover run examples/support.py:agent "Order A17 arrived broken."

Requires: drover-agents[cli]==0.1.0
Deployment class P: the command keeps its runs in SQLite. The model is scripted, so this needs no
key. For a real one, name it in the spec, as in `model="anthropic:claude-sonnet-4-6"`.
"""

import re

import anyio

from drover import AgentSpec, ModelRequest, tool
from drover.testing import Reply, ScriptedModel, call


@tool(idempotent=True)
def find_order(order_id: str) -> str:
    """Look up one order."""
    return f"Order {order_id} is a teapot for $42.00, delivered on Monday."


@tool(needs_approval=True)
def refund(order_id: str, cents: int) -> str:
    """Refund part of an order."""
    return f"Refunded {cents} cents of order {order_id}."


async def reply(request: ModelRequest) -> Reply:
    await anyio.sleep(0.5)  # As long as a quick model takes.
    asked = [message.content for message in request.messages if message.role == "user"][-1]
    if not (found := re.search(r"\b[A-Z]?\d+\b", asked)):
        return "Which order is it? Its number looks like A17."
    order, last = found[0], request.messages[-1]
    if last.role != "tool":
        return ["Let me look that up.", call("find_order", order_id=order)]
    if last.tool_name == "find_order":
        return ["That is due a full refund.", call("refund", order_id=order, cents=4200)]
    if last.is_error:
        return f"I could not refund order {order}. A colleague will be in touch."
    return f"I have refunded $42.00 for order {order}. Sorry about the teapot."


agent = AgentSpec(id="support", model=ScriptedModel(reply), tools=[find_order, refund])
