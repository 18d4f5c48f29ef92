"""Agents that tests and their child processes both run. Any attempt can answer any request."""

import os
import signal

import anyio

from drover import AgentSpec, Quota, run_agent, tool
from drover.testing import ScriptedModel, call

__all__ = ["answer", "crash", "gated", "hang", "stepper"]


def stepper(steps=0, act=None, **flags):
    """Calls `step` that many times in each run, then says "done". `step` awaits `act(n)`."""

    @tool(idempotent=True, **flags)
    async def step(n: int) -> str:
        """Take a step."""
        return (act and await act(n)) or f"step {n}"

    def reply(request):
        n = [message.role for message in reversed(request.messages)].index("user") // 2
        return call("step", n=n) if n < steps else "done"

    quota = Quota(max_turns=5000)
    return AgentSpec(id="stepper", model=ScriptedModel(reply), tools=[step], quota=quota)


def gated():
    """Pauses for an approval."""
    return stepper(1, needs_approval=True)


async def crash(n):
    if n == 1:
        os.kill(os.getpid(), signal.SIGKILL)


async def hang(n):
    print("in the tool")
    await anyio.sleep_forever()


def answer(storage, spec=None, input="go", **options):
    return run_agent(spec or stepper(), input, storage=storage, **options).result.wait(60)
