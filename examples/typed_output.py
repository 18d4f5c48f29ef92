"""Typed input and output. The model's first answer is invalid, and goes back with the reason.

Requires: drover-agents==0.1.0
Deployment class E: nothing outlives the process. The model is scripted, so this runs offline.

Prints:
    That answer is not valid: action: Input should be 'refund' or 'replace'
    Answer with JSON that fits the schema.
    Resolution(action='refund', cents=1250)
"""

from typing import Literal

from pydantic import BaseModel, Field

from drover import AgentSpec, run_agent
from drover.testing import ScriptedModel


class Ticket(BaseModel):
    order_id: str
    complaint: str


class Resolution(BaseModel):
    action: Literal["refund", "replace"]
    cents: int = Field(ge=0)


model = ScriptedModel([{"action": "apologise", "cents": 0}, {"action": "refund", "cents": 1250}])
spec = AgentSpec(id="support", model=model, input_type=Ticket, output_type=Resolution)

handle = run_agent(spec, Ticket(order_id="A17", complaint="It arrived broken."))
for event in handle.events:
    if event.kind == "output_retry":
        print(event.reason)

resolution: Resolution = handle.result.wait().unwrap()
print(repr(resolution))
