"""Refunds that need approval. `decide` could as well ask a person, with `input()`.

Requires: drover-agents==0.1.0
Deployment class E: nothing outlives the process. The model is scripted, so this runs offline.

Prints:
    asked: refund {'order_id': 'A17', 'cents': 9000}
    told:  This call was denied, and did not run. The most for one order is 5000 cents.
    asked: refund {'order_id': 'A17', 'cents': 5000}
    told:  Refunded 5000 cents of order A17.
    I refunded $50.
"""

from drover import AgentSpec, Approve, Decision, Deny, PendingCall, run_agent, tool
from drover.testing import ScriptedModel, call


@tool(needs_approval=True)
def refund(order_id: str, cents: int) -> str:
    """Refund part of an order."""
    return f"Refunded {cents} cents of order {order_id}."


def decide(pending: PendingCall) -> Decision:
    # `input` is as the model wrote it, so a number may have come as text.
    if int(pending.input["cents"]) > 5000:
        return Deny("The most for one order is 5000 cents.")
    return Approve()


model = ScriptedModel(
    [
        call("refund", order_id="A17", cents=9000),
        call("refund", order_id="A17", cents=5000),
        "I refunded $50.",
    ]
)
spec = AgentSpec(id="support", model=model, tools=[refund])

handle = run_agent(spec, "Order A17 arrived broken.", on_approval=decide)
for event in handle.events:
    match event.kind:
        case "approval_requested":
            print("asked:", event.tool_name, event.input)
        case "tool_call_end":
            print("told: ", event.output)
print(handle.result.wait().unwrap())
