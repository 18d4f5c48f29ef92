"""Fall back to a second model, with settings and a price for each, under a limit on cost.

The models are scripted. In their place, write names such as "anthropic:claude-sonnet-4-6".

Requires: drover-agents==0.1.0
Deployment class E: nothing outlives the process.

Prints:
    falling back: Overloaded.
    scripted:backup answered: Order A17 is in locker 482.
    asked with max_output_tokens=2000, temperature=0.2
    cost: $0.0025
"""

from drover import (
    AgentSpec,
    Alias,
    ModelError,
    ModelResponse,
    ModelSettings,
    Price,
    Quota,
    Text,
    Usage,
    run_agent,
)
from drover.testing import ScriptedModel

answer = ModelResponse(
    [Text("Order A17 is in locker 482.")], usage=Usage(input_tokens=2000, output_tokens=100)
)
first = ScriptedModel([ModelError("Overloaded.", retryable=True)], name="scripted:first")
backup = ScriptedModel([answer], name="scripted:backup")

aliases = {
    "support": [
        Alias(first, ModelSettings(reasoning_effort="low", price=Price(input=3, output=15))),
        Alias(backup, ModelSettings(temperature=0.2, price=Price(input=1, output=5))),
    ]
}
spec = AgentSpec(
    id="shop",
    model="support",
    settings=ModelSettings(max_output_tokens=2000),
    quota=Quota(max_cost_usd=0.05),
)

handle = run_agent(spec, "Where is order A17?", model_aliases=aliases)
for event in handle.events:
    if event.kind == "model_retry":
        print("falling back:", event.reason)
    elif event.kind == "usage":
        print(event.model, "answered:", end=" ")

result = handle.result.wait()
print(result.unwrap())
asked = backup.requests[0].settings
print(f"asked with max_output_tokens={asked.max_output_tokens}, temperature={asked.temperature}")
print(f"cost: ${result.usage.cost_usd:.4f}")
