"""An agent sees only a skill's description, then loads its instructions and one of its files.

Requires: drover-agents==0.1.0
Deployment class E: nothing outlives the process. The model is scripted, so this runs offline.

Prints:
    load_skill {'name': 'refunds'}
    load_skill {'name': 'refunds', 'file': 'references/policy.md'}
    A broken item is refunded in full, with no need to send it back.
"""

from pathlib import Path

from drover import AgentSpec, run_agent
from drover.skills import SkillRegistry
from drover.testing import ScriptedModel, call

model = ScriptedModel(
    [
        call("load_skill", name="refunds"),
        call("load_skill", name="refunds", file="references/policy.md"),
        lambda request: request.messages[-1].content,
    ]
)
spec = AgentSpec(id="support", model=model, skills=["refunds"])
skills = SkillRegistry(Path(__file__).parent / "skills")

handle = run_agent(spec, "My kettle arrived broken.", skills=skills)
for event in handle.events:
    if event.kind == "tool_call_start":
        print(event.tool_name, event.input)
print(handle.result.wait().unwrap())
