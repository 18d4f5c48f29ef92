"""An agent reads more than its context holds. The model gets notes, and the log keeps it all.

Requires: drover-agents==0.1.0
Deployment class E: nothing outlives the process. The model is scripted, so this runs offline.

Prints:
    compacted at about ... tokens
    The key is on page 3.
    The model sees 6 messages, and the log has 14.
"""

from drover import (
    AgentSpec,
    Compaction,
    MemoryStorage,
    ModelRequest,
    ModelResponse,
    Text,
    run_agent,
)
from drover.testing import ScriptedModel, call


def read_page(number: int) -> str:
    """Read one page of the manual."""
    return "Lorem ipsum. " * 200


pages = iter(range(1, 7))


def reply(request: ModelRequest) -> ModelResponse:
    if not request.tools:  # The request for notes.
        return ModelResponse([Text("Page 3 has the key.")])
    if number := next(pages, None):
        return ModelResponse([call("read_page", number=number)])
    return ModelResponse([Text("The key is on page 3.")])


spec = AgentSpec(
    id="reader",
    model=ScriptedModel(reply),
    tools=[read_page],
    compaction=Compaction(context_tokens=4000),
)
storage = MemoryStorage()

handle = run_agent(spec, "Where is the key?", storage=storage)
for event in handle.events:
    if event.kind == "compaction":
        print(f"compacted at about {event.tokens} tokens")
result = handle.result.wait()
print(result.unwrap())
stored = storage.get_run(result.run_id)
print(f"The model sees {len(result.messages)} messages, and the log has {len(stored.messages)}.")
