"""A module for `drover bundle --code-mode`. An input is the program that its model writes."""

import anyio

from drover import AgentSpec, code_mode
from drover.cloudflare import DynamicWorkerExecutor
from drover.testing import ScriptedModel, call


async def pay(to: str) -> str:
    print(f"Paid {to}.", flush=True)
    return "paid"


async def wait() -> str:
    print("Waiting.", flush=True)
    await anyio.sleep_forever()


async def double(n: int) -> int:
    return 2 * n


def reply(request):
    model.requests.clear()
    last = request.messages[-1]
    return call("run_code", code=last.content) if last.role == "user" else last.content


model = ScriptedModel(reply)
tool = code_mode([pay, wait, double], executor=DynamicWorkerExecutor())
desk = AgentSpec(id="desk", model=model, tools=[tool])
