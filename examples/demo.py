"""A tool-using agent that streams its events: `python examples/demo.py [MODEL]`.

The default model runs on this machine and needs no key.

Requires: drover-agents[local]==0.1.0
Deployment class E: nothing outlives the process.
"""

import random
import sys

from drover import AgentSpec, Event, run_agent, tool

QUESTION = "Where is order A17?"


@tool
def find_order(order_id: str) -> str:
    """Look up one order."""
    # A new locker each time, so a right answer cannot be a guess.
    return f"Order {order_id} is in locker {random.randint(100, 999)}."


def show(event: Event) -> None:
    match event.kind:
        case "assistant_delta":
            print(event.text, end="", flush=True)
        case "assistant_text":
            print()
        case "turn_start":
            print(f"[turn {event.turn}]", flush=True)
        case "tool_call_start":
            print(f"  call    {event.tool_name} {event.input}", flush=True)
        case "tool_call_end":
            print(f"  result  {event.output}")
        case "model_retry":
            print(f"\n  retry   {event.reason}", flush=True)
        case "run_end":
            print(f"[{event.status}: {event.turns} turns, {event.usage.total_tokens} tokens]")


def main(model: str = "local:") -> int:
    spec = AgentSpec(id="shop", model=model, tools=[find_order])
    print(f"{model} is asked: {QUESTION}")
    handle = run_agent(spec, QUESTION)
    for event in handle.events:
        show(event)
    return 0 if handle.result.wait().status == "success" else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
