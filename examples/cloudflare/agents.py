"""A refund desk with one Durable Object for each conversation.

Requires: drover-agents[cli]==0.1.0
Deployment class DC, on workerd. README.md has the commands. Set MODEL to a name such as
anthropic:claude-sonnet-4-6, or a script stands in for it.
"""

import os
from dataclasses import dataclass

from pydantic import BaseModel

from drover import AgentSpec, ModelRequest, RunContext, Service, tool
from drover.cloudflare import Incarnation
from drover.state import State
from drover.testing import Reply, ScriptedModel, call


@dataclass
class Desk:
    name: str


class Refunds(BaseModel):
    orders: dict[str, str] = {}


state = State(Refunds, initial=Refunds())


def bindings(incarnation: Incarnation) -> dict[type, object]:
    """Called each time that an object wakes. `incarnation.env` has the Worker's bindings."""
    return {Desk: Desk(incarnation.conversation_id)}


@tool(needs_approval=True, idempotent=True)
async def refund(
    order_id: str, desk: Service[Desk], refunds: Service[State[Refunds]], context: RunContext
) -> str:
    """Refund an order."""
    await refunds.aio.update(
        lambda now: Refunds(orders=now.orders | {context.idempotency_key: order_id})
    )
    return f"Order {order_id} was refunded at {desk.name}."


def scripted_reply(request: ModelRequest) -> Reply:
    last = request.messages[-1]
    if last.role == "user":
        return call("refund", order_id=last.content.rpartition(" ")[2])
    return last.content


support = AgentSpec(
    id="support",
    model=os.environ.get("MODEL") or ScriptedModel(scripted_reply),
    system_prompt="You refund orders when asked to. Answer in one sentence.",
    tools=[refund],
)
