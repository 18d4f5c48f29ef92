"""Stream an answer from blocking code. Set MODEL to use another model than `local:`.

Requires: drover-agents[local]==0.1.0
Deployment class E: nothing outlives the process.

Prints:
    ...482...
    success after 2 turns
"""

import os

from drover import AgentSpec, run_agent


def find_order(order_id: str) -> str:
    """Look up one order."""
    return f"Order {order_id} is in locker 482."


spec = AgentSpec(id="shop", model=os.environ.get("MODEL", "local:"), tools=[find_order])

with run_agent(spec, "Where is order A17?") as handle:
    for event in handle.events:
        if event.kind == "assistant_delta":
            print(event.text, end="", flush=True)

result = handle.result.wait()
print(f"\n{result.status} after {result.turns} turns")
