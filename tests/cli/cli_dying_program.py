"""A subagent whose program kills its process, after one call has taken effect."""

import os

from drover import AgentSpec, code_mode
from drover.codemode import MontyExecutor
from drover.testing import ScriptedModel, call


def charge(cents: int) -> str:
    return "charged"


def ship() -> str:
    os._exit(9)


program = ScriptedModel([call("run_code", code="await charge(cents=5)\nawait ship()")])
tools = [code_mode([charge, ship], executor=MontyExecutor())]
delegating = ScriptedModel([call("task", agent_type="clerk", prompt="Sell.")])
registry = {
    "lead": AgentSpec(id="lead", model=delegating, subagents=["clerk"]),
    "clerk": AgentSpec(id="clerk", model=program, tools=tools),
}
