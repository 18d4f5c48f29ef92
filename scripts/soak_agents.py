"""The agents of the soak tests, and what their runs must come to."""

import logging

import anyio
from soak_provider import ANSWER

from drover import AgentSpec, ModelSettings, OpenAIChatModel, Service, static_registry, tool
from drover.state import State

IDLE_SECONDS = 1

tally = State(int, initial=0)

logging.getLogger("drover").addFilter(lambda record: "Tool 'fail'" not in record.getMessage())


async def look() -> str:
    return "x" * 2000


def compute() -> str:
    """Sync, so that it takes a worker thread."""
    return "x" * 2000


async def fail() -> str:
    raise RuntimeError("Out of order.")


@tool(timeout=None)
async def hang() -> str:
    await anyio.sleep_forever()


@tool(needs_approval=True)
async def refund() -> str:
    return "Refunded."


async def count(state: Service[State[int]]) -> int:
    return await state.aio.update(lambda now: now + 1)


def team(url, transport):
    """The specs by id, and the options that each of their runs needs."""
    model = OpenAIChatModel(
        "m", base_url=f"{url}/v1", api_key="unused", transport=transport, idle_timeout=IDLE_SECONDS
    )
    shared = {"model": model, "settings": ModelSettings(max_retries=10)}
    tools = [look, compute, fail, hang]
    specs = [
        AgentSpec(id="helper", tools=tools, **shared),
        AgentSpec(id="lead", subagents=["helper"], **shared),
        AgentSpec(id="clerk", tools=[*tools, refund, count], **shared),
    ]
    agents = {spec.id: spec for spec in specs}
    return agents, {"agent_registry": static_registry(agents)}


def expect(result, status="success"):
    assert result.status == status, (result.status, result.error)
    assert status != "success" or result.output.strip() == ANSWER.strip(), result.output
