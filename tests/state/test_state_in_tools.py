"""Tools reach their conversation's state as a service."""

import pytest

from drover import (
    AgentSpec,
    Approve,
    Layer,
    Service,
    Stack,
    ToolError,
    resume_agent,
    run_agent,
    static_registry,
    tool,
)
from drover.state import State
from drover.testing import ScriptedModel, call

counter = State(int, initial=0)
SERVICES = {State[int]: counter}


def bump(state: Service[State[int]]) -> int:
    return state.update(lambda n: n + 1)


async def bump_async(state: Service[State[int]]) -> int:
    return await state.aio.update(lambda n: n + 1)


async def bump_blocking_the_loop(state: Service[State[int]]) -> int:
    return state.update(lambda n: n + 1)


@pytest.mark.parametrize("services", [SERVICES, Stack.of(Layer.value(State[int], counter))])
def test_each_conversation_has_its_own(storage, agent, services):
    tools = [bump, bump_async, bump_blocking_the_loop]
    for conversation_id in ("a", "b", "a"):
        spec = agent([call(each.__name__) for each in tools * 2], "Done.", tools=tools)
        options = {"storage": storage, "services": services, "conversation_id": conversation_id}
        assert run_agent(spec, "Go", **options).result.wait().status == "success"
    assert [counter.of(storage, name).get() for name in "ab"] == [12, 6]


def test_a_resumed_run_and_its_subagent_reach_the_state_of_the_top_conversation(storage, agent):
    gated = tool(needs_approval=True)(bump)
    script = ScriptedModel([call("bump_async"), call("bump"), "Done."])
    child = AgentSpec(id="child", model=script, tools=[gated, bump_async])
    replies = call("task", agent_type="child", prompt="Go"), call("bump_async"), "Done."
    spec = agent(*replies, tools=[bump_async], subagents=["child"])
    options = {"storage": storage, "services": SERVICES}
    options["agent_registry"] = static_registry({"child": child})
    paused = run_agent(spec, "Go", conversation_id="c", **options).result.wait()
    assert (paused.status, counter.of(storage, "c").get()) == ("paused", 1)
    storage.decide(paused.run_id, {paused.pending[0].call_id: Approve()})
    assert resume_agent(spec, paused.run_id, **options).result.wait().status == "success"
    assert counter.of(storage, "c").get() == 3


def test_a_bound_state_is_shared_by_all_runs(storage, agent):
    shared = counter.of(storage, "shared")
    for _ in range(2):
        spec = agent(call("bump"), "Done.", tools=[bump])
        run_agent(spec, "Go", services={State[int]: shared}).result.wait()
    assert shared.get() == 2


def test_the_model_is_told_of_a_refusal(storage, agent):
    def validate(value, source):
        raise ToolError("The list is closed.")

    services = {State[int]: State(int, initial=0, validate=validate)}
    spec = agent(call("bump"), "Sorry.", tools=[bump])
    told = run_agent(spec, "Go", storage=storage, services=services).result.wait().messages[2]
    assert told.is_error and "The list is closed." in told.content


def test_a_state_that_cannot_work_ends_the_run_before_its_first_turn(storage, agent):
    two = SERVICES | {State[str]: State(str, initial="")}
    for message, options in {
        "needs a storage": {"services": SERVICES},
        "has one State": {"services": two, "storage": storage},
        "State[int]": {"storage": storage},
    }.items():
        result = run_agent(agent(tools=[bump]), "Go", **options).result.wait()
        assert (result.error.tag, result.turns) == ("ConfigError", 0)
        assert message in result.error.message
