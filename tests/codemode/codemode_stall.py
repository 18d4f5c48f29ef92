"""An agent that runs a given program. The same module is used here and inside workerd."""

import json

import anyio

from drover import AgentSpec, CodeLimits, ToolError, code_mode, run_agent
from drover.cloudflare import DynamicWorkerExecutor
from drover.testing import ScriptedModel, call


class Stall:
    """The tools, and a list of what they did."""

    def __init__(self):
        self.did = []
        self.is_waiting, self._have_met = anyio.Event(), anyio.Event()
        self.tools = [self.add, self.order, self.echo, self.fail, self.meet, self.wait]

    async def add(self, a: int, b: int) -> int:
        self.did.append("add")
        return a + b

    async def order(self, item: str) -> dict:
        return {"id": 2**60 + 1, "item": item, "prices": [1.5, 2], "note": None}

    async def echo(self, text: str) -> str:
        return text

    async def fail(self) -> str:
        raise ToolError("Sold out.")

    async def meet(self, n: int) -> int:
        """Returns once three calls have begun."""
        self.did.append("meet")
        if len(self.did) == 3:
            self._have_met.set()
        await self._have_met.wait()
        return n

    async def wait(self) -> str:
        self.is_waiting.set()
        try:
            await anyio.sleep_forever()
        finally:
            self.did.append("stopped waiting")


async def attempt(executor, programs, *, abort=False, linger=0, **limits):
    """One run, with a pass for each program. `text` and `is_error` are those of the last."""
    stall = Stall()
    model = ScriptedModel([*(call("run_code", code=code) for code in programs), "Done."])
    tool = code_mode(stall.tools, executor=executor, limits=CodeLimits(**limits))
    handle = run_agent(AgentSpec(id="stall", model=model, tools=[tool]), "Go.")
    if abort:
        with anyio.fail_after(30):
            await stall.is_waiting.wait()
        handle.abort()
    result = await handle.result
    await anyio.sleep(linger)
    last = [message for message in result.messages if message.role == "tool"][-1]
    return {
        "status": result.status,
        "text": last.content,
        "is_error": last.is_error,
        "did": stall.did,
    }


async def in_worker(here, options):
    return await attempt(DynamicWorkerExecutor({"currency": "EUR"}), **json.loads(options))


PROBES = {"attempt": in_worker}
