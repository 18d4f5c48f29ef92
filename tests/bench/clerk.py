"""An agent whose model answers at once and in process, so a host's own costs weigh the most."""

import asyncio
import os

from drover import AgentSpec
from drover.testing import ScriptedModel, call

CALLS_WAIT = "CALLS_WAIT" in os.environ  # For the cost of runs that only hold their claims.


async def look(step: int):
    if CALLS_WAIT:
        await asyncio.Event().wait()
    return "x" * 200


def reply(request):
    """The input is the number of turns. Each but the last has one call."""
    model.requests.clear()
    step = len(request.messages) // 2 + 1
    return call("look", step=step) if step < int(request.messages[0].content) else "Done."


model = ScriptedModel(reply)
clerk = AgentSpec(id="clerk", model=model, tools=[look])
