"""Agents for the command's tests. The input says which tool to call."""

import pathlib
import sys
import time

import anyio
from pydantic import BaseModel

from drover import AgentSpec, Layer, ModelError, Quota, RunContext, Service, Stack, tool
from drover.state import State
from drover.testing import ScriptedModel, call

NASTY = "[red]a\x1b]0;title\x07b\x9b2Jc\u202ed\re"


@tool(needs_approval=True)
def pay(cents: int, note: str) -> str:
    return f"paid {cents}"


def greet(context: RunContext, name: Service[str]) -> str:
    return f"{context.env['GREETING']}, {name}"


def shout(text: str) -> str:
    print(text)
    sys.stdout.writelines([text, "\n"])
    sys.stdout.buffer.write(f"{text}\n".encode())
    raise RuntimeError(text)


def count(state: Service[State[int]]) -> int:
    return state.update(lambda n: n + 1)


def hold() -> str:
    print("holding")
    while not pathlib.Path("release").exists():
        time.sleep(0.01)
    return "released"


def reply(request):
    last = request.messages[-1]
    if last.role == "tool":
        if last.content == "released":
            return anyio.sleep_forever()
        return f"Done: {last.content}"
    return {
        "pay": call("pay", cents=5, note="x" * 300 + NASTY),
        "twice": [call("pay", cents=1, note=""), call("pay", cents=2, note="")],
        "greet": call("greet"),
        "shout": [NASTY, call("shout", text=NASTY)],
        "hold": call("hold"),
        "delegate": call("task", agent_type="helper", prompt="greet"),
        "entrust": call("task", agent_type="helper", prompt="pay"),
        "count": call("count"),
        "fail": ModelError(f"refused {NASTY}"),
    }.get(last.content, f"{len(request.messages)} so far: {last.content}")


class Order(BaseModel, strict=True):
    sizes: tuple[int, int]


def name() -> str:
    return "world"


model, tools = ScriptedModel(reply), [pay, greet, shout, hold, count]
agent = AgentSpec(id="agent", model=model, tools=tools)
changed = AgentSpec(id="agent", model=model, tools=tools, system_prompt="Be brief.")
thrifty = AgentSpec(id="thrifty", model=model, tools=tools, quota=Quota(max_turns=1))
typed = AgentSpec(
    id="typed",
    model=ScriptedModel(lambda request: request.messages[-1].content),
    input_type=Order,
    output_type=Order,
)
boss = AgentSpec(id="boss", model=model, subagents=["helper"])
registry = {"agent": agent, "typed": typed, "boss": boss, "helper": agent}
state = State(int, initial=0)
services = Stack().add(Layer.of(name))


def run_options(about):
    return {"env": {"GREETING": "Hello"}}
