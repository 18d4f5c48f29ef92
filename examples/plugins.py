"""A plugin that caps refunds and asks about large ones, and one that stops a model in a loop.

Requires: drover-agents==0.1.0
Deployment class E: nothing outlives the process. The model is scripted, so this runs offline.

Prints:
    asked: {'cents': 5000}
    told:  Refunded 5000 cents.
    told:  Pending.
    told:  Pending.
    told:  This call was blocked, and did not run. You have made this same call again and again...
    I refunded $50, which is still pending.
"""

from drover import AgentSpec, Approve, AskApproval, Call, Change, Event, Plugin, run_agent
from drover.plugins import RepeatedCalls
from drover.testing import ScriptedModel, call


def refund(cents: int) -> str:
    """Refund part of the order."""
    return f"Refunded {cents} cents."


def status() -> str:
    """Say where the refund stands."""
    return "Pending."


class Cap(Plugin):
    async def check_call(self, call: Call) -> Change | None:
        if call.tool.name == "refund" and call.arguments["cents"] > 5000:
            return Change({**call.input, "cents": 5000})
        return None


class Review(Plugin):
    async def check_call(self, call: Call) -> AskApproval | None:
        is_large = call.tool.name == "refund" and call.arguments["cents"] > 1000
        return AskApproval() if is_large else None

    def on_event(self, event: Event) -> None:
        match event.kind:
            case "approval_requested":
                print("asked:", event.input)
            case "tool_call_end":
                print("told: ", event.output)


model = ScriptedModel(
    [call("refund", cents=9000), *[call("status")] * 3, "I refunded $50, which is still pending."]
)
plugins = [Cap(), Review(), RepeatedCalls(limit=2)]
spec = AgentSpec(id="support", model=model, tools=[refund, status], plugins=plugins)

handle = run_agent(spec, "My order arrived broken.", on_approval=lambda pending: Approve())
print(handle.result.wait().unwrap())
