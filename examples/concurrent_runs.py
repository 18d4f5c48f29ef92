"""Several runs at once on the caller's loop: `python examples/concurrent_runs.py [asyncio|trio]`.

Requires: drover-agents==0.1.0
Deployment class E: nothing outlives the process. The model is scripted, so this runs offline.

Prints:
    Order A17 has shipped.
    Order B42 has shipped.
    Order C99 has shipped.
"""

import sys

import anyio

from drover import AgentSpec, ModelRequest, run_agent
from drover.testing import Reply, ScriptedModel, call


async def track(order_id: str) -> str:
    """Ask the carrier about one order."""
    await anyio.sleep(0.05)
    return f"Order {order_id} has shipped."


def reply(request: ModelRequest) -> Reply:
    last = request.messages[-1]
    return last.content if last.role == "tool" else call("track", order_id=last.content)


spec = AgentSpec(id="tracker", model=ScriptedModel(reply), tools=[track])


async def main() -> None:
    # Each run goes on by itself, so awaiting them in turn does not make them take turns.
    handles = [run_agent(spec, order_id) for order_id in ("A17", "B42", "C99")]
    for handle in handles:
        result = await handle.result
        print(result.unwrap())


anyio.run(main, backend=sys.argv[1] if sys.argv[1:] else "asyncio")
