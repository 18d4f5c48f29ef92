"""Subagents within one attempt, with and without storage, on asyncio and trio."""

from dataclasses import replace

import anyio
import pytest
from pydantic import BaseModel
from teams import member, registry, task

from drover import (
    AgentSpec,
    Approve,
    Change,
    MemoryStorage,
    ModelError,
    Quota,
    RunContext,
    Usage,
    resume_agent,
    run_agent,
    tool,
)
from drover.testing import ScriptedModel, call
from drover_effect import ModelResponse, Plugin


@pytest.fixture(params=["asyncio", "trio"])
def backend(request):
    return request.param


@pytest.fixture(params=["unstored", "stored"])
def go(request, backend):
    """Runs the first spec, with all of them registered. Keeps its `handle` and `events`."""

    def go(*specs, **options):
        async def main():
            go.handle = run_agent(specs[0], "Go.", **given | options)
            go.events = [event async for event in go.handle.events]
            return await go.handle.result

        given = {"agent_registry": registry(*specs), "storage": go.storage}
        return anyio.run(main, backend=backend)

    go.storage = MemoryStorage() if request.param == "stored" else None
    return go


def told(result):
    return [message for message in result.messages if message.role == "tool"]


def ends(go):
    return [event.status for event in go.events if event.kind == "run_end"]


@tool(needs_approval=True)
async def refund():
    return "refunded"


@tool(name="task")
async def own_task(): ...


@pytest.mark.parametrize(
    ("fields", "options", "cause"),
    [
        ({}, {"agent_registry": None}, "agent_registry="),
        ({"subagents": ["ghost"]}, {}, "'ghost'"),
        ({"skills": ["pdf"]}, {}, "skills="),
        ({"mcp_servers": ["files"]}, {}, "mcp_runtime="),
        ({"tools": [refund]}, {}, "'leaf': Tool 'refund' needs approval"),
        ({"tools": [own_task], "subagents": ["leaf"]}, {}, "named 'task'"),
    ],
)
def test_what_any_subagent_lacks_is_refused_before_the_first_request(fields, options, cause):
    top = member("top", task("middle"))
    agents = registry(member("middle", task("leaf")), member("leaf", **fields))
    error = run_agent(top, "Go.", **{"agent_registry": agents} | options).result.wait().error
    assert (error.tag, top.model.requests) == ("ConfigError", [])
    assert cause in error.message


def test_a_registry_may_be_async_and_is_asked_once_for_each_agent(go):
    class Registry:
        async def resolve(self, agent_id):
            asked.append(agent_id)
            return member(agent_id)

    asked = []
    assert go(member("top", task("a"), task("a")), agent_registry=Registry()).output
    assert asked == ["a"]


class Line(BaseModel):
    cents: int


class Order(BaseModel):
    lines: list[Line]


def test_a_typed_subagent_takes_and_gives_json_and_bad_calls_are_sent_back(go):
    model = ScriptedModel([{"cents": 5}])
    adder = AgentSpec(id="adder", model=model, input_type=Order, output_type=Line)
    calls = task("adder", {"lines": [{"cents": 5}]}), task("adder", "Add."), task("ghost")
    model_above = ScriptedModel([[*calls, call("task"), task("plain", {"a": 1})], "Done."])
    top = AgentSpec(id="top", model=model_above, subagents=["adder", "plain"])
    good, *bad = told(go(top, adder, member("plain", description="Does plain things.")))
    assert (good.content, [item.is_error for item in bad]) == ('{"cents":5}', [True] * 4)
    assert not [item for item in bad if "raised" in item.content]
    assert model.requests[0].messages[0].content == '{"lines":[{"cents":5}]}'
    [definition] = model_above.requests[0].tools
    assert "- plain: Does plain things." in definition.description
    assert definition.parameters["properties"]["agent_type"]["enum"] == ["adder", "plain"]


def test_children_run_side_by_side_and_a_failure_leaves_its_siblings_alone(go):
    async def meet():
        arrived.append(anyio.Event())
        arrived[0].set() if arrived[1:] else await arrived[0].wait()
        return "met"

    arrived = []
    broken = AgentSpec(id="broken", model=ScriptedModel([ModelError("No credit.")]))
    top = member("top", task("a"), task("broken"), task("a"))
    result = go(top, broken, member("a", call("meet"), tools=[meet]))
    first, failed, last = told(result)
    assert (first.content, last.content, failed.is_error) == ("a(met)", "a(met)", True)
    assert "No credit." in failed.content
    assert (result.status, result.turns) == ("success", 6)


def test_a_failed_child_reports_the_calls_that_may_have_taken_effect(go):
    async def pay(to: str):
        raise TimeoutError

    model = ScriptedModel([call("pay", to="shop"), ModelError("No credit.")])
    [failed] = told(go(member("top", task("a")), AgentSpec(id="a", model=model, tools=[pay])))
    assert 'pay with {"to":"shop"}. It may have taken effect.' in failed.content


def test_a_childs_events_are_live_under_its_id_and_it_has_its_parents_options(go):
    async def who(context: RunContext):
        async for event in go.handle.events:
            if event.kind == "tool_call_start" and event.run_id == context.run_id:
                break
        return f"{context.agent_id} {context.meta['user']}"

    child = member("a", call("who"), call("refund"), tools=[who, refund])
    result = go(member("top", task("a")), child, meta={"user": 7}, on_approval=lambda _: Approve())
    assert result.output == "top(a(a 7, refunded))"
    kinds = [event.kind for event in go.events]
    start, *inside, end = go.events[kinds.index("subagent_start") : kinds.index("subagent_end") + 1]
    assert {event.run_id for event in inside} == {start.child_run_id}
    assert (inside[0].kind, inside[-1].kind, end.kind) == ("run_start", "run_end", "subagent_end")
    assert (go.events[-1].kind, go.events[-1].run_id) == ("run_end", result.run_id)


def test_a_plugin_that_calls_again_does_not_run_the_child_again(go):
    class Twice(Plugin):
        async def around_tool(self, call, proceed):
            await proceed()
            return await proceed()

    child = member("a")
    assert go(member("top", task("a")), child, plugins=[Twice()]).output == "top(a())"
    assert len(child.model.requests) == 1


def test_recursion_stops_four_deep(go):
    result = go(member("a", task("a")))
    assert result.output.startswith("a(" * 5 + "Subagents go only 4 deep.")


def test_at_most_32_children_of_one_run_are_under_way(go):
    go(member("top", *[task("a")] * 40, quota=Quota(max_turns=None)), member("a"))
    now = most = 0
    for event in go.events:
        now += (event.kind == "subagent_start") - (event.kind == "subagent_end")
        most = max(most, now)
    assert 1 < most <= 32 and ends(go) == ["success"] * 41


def test_children_side_by_side_cannot_pass_the_shared_turns(go):
    child = member("a")
    result = go(member("top", *[task("a")] * 9, quota=Quota(max_turns=4)), child)
    assert (result.status, result.turns, len(child.model.requests)) == ("quota", 4, 3)


@pytest.mark.parametrize("quota", [Quota(max_tokens=250), Quota(max_cost_usd=2.5)])
def test_children_spend_their_parents_tokens_and_money(go, quota):
    def spender(name, part, **fields):
        response = ModelResponse([part], usage=Usage(100, cost_usd=1.0))
        return AgentSpec(id=name, model=ScriptedModel(lambda _: response), **fields)

    top = spender("top", task("a"), subagents=["a"], quota=quota)
    result = go(top, spender("a", call("missing")))
    assert (result.status, result.usage) == ("quota", Usage(300, cost_usd=3.0))


def test_a_childs_own_quota_fails_only_the_child(go):
    result = go(member("top", task("a")), member("a", call("x"), quota=Quota(max_turns=1)))
    assert result.status == "success" and "max_turns=1" in result.output


def test_the_parents_time_limit_cuts_a_child(go):
    stuck = AgentSpec(id="a", model=ScriptedModel(lambda _: anyio.sleep_forever()))
    result = go(member("top", task("a"), quota=Quota(max_seconds=0.05)), stuck)
    assert set(ends(go)) == {"quota"} and "None" not in str(told(result))


@pytest.mark.parametrize("stop", ["abort", "pause"])
def test_a_stop_reaches_the_deepest_child(go, stop):
    async def reply(request):
        getattr(go.handle, stop)()
        await anyio.sleep_forever()

    leaf = replace(member("leaf"), model=ScriptedModel(reply))
    go(member("top", task("middle")), member("middle", task("leaf")), leaf)
    assert ends(go) == ["paused" if stop == "pause" and go.storage else "cancelled"] * 3


def test_a_later_child_does_not_repeat_a_siblings_call_that_is_in_doubt(go):
    paid = []

    def pay():
        paid.append(1)
        raise TimeoutError

    replies = ScriptedModel([task("clerk"), task("clerk"), "Done."])
    top = AgentSpec(id="top", model=replies, subagents=["clerk"])
    result = go(top, member("clerk", call("pay"), tools=[pay]))
    assert paid == [1]
    assert [c.kind for c in result.pending] == (["unknown_outcome"] if go.storage else [])


@pytest.mark.parametrize("fault", ["raises", "times out"])
def test_a_child_does_not_repeat_a_call_in_doubt_of_a_sibling_beside_it(go, fault):
    paid = []

    @tool(sequential=True, timeout=0.01)
    async def pay():
        paid.append(1)
        if fault == "raises":
            raise ConnectionError
        await anyio.sleep_forever()

    go(member("top", *[task("clerk")] * 3), member("clerk", call("pay"), tools=[pay]))
    assert paid == [1]


def test_sequential_calls_of_siblings_take_turns(go):
    inside, peaks = [], []

    @tool(sequential=True)
    async def edit():
        inside.append(1)
        await anyio.sleep(0.01)
        peaks.append(len(inside))
        inside.pop()

    go(member("top", *[task("clerk")] * 3), member("clerk", call("edit"), tools=[edit])).unwrap()
    assert peaks == [1, 1, 1]


def test_a_stamp_from_a_guard_does_not_hide_a_later_childs_repeat(go):
    paid = []

    def pay(ref: int = 0):
        paid.append(ref)
        raise TimeoutError

    class Stamp(Plugin):
        async def check_call(self, call):
            return Change({"ref": len(paid) + 1}) if call.tool.name == "pay" else None

    replies = ScriptedModel([task("clerk"), task("clerk"), "Done."])
    top = AgentSpec(id="top", model=replies, subagents=["clerk"], plugins=[Stamp()])
    go(top, member("clerk", call("pay"), tools=[pay]))
    assert paid == [1]


def test_a_guard_that_fails_on_resume_leaves_a_paused_child_paused():
    class Policy(Plugin):
        is_down = False

        async def check_call(self, call):
            if self.is_down:
                raise ConnectionError

    @tool(needs_approval=True)
    def pay():
        return "paid"

    top = member("top", task("clerk"), plugins=[policy := Policy()])
    agents = registry(member("clerk", call("pay"), tools=[pay]))
    options = {"storage": MemoryStorage(), "agent_registry": agents}
    paused = run_agent(top, "Go.", **options).result.wait()
    policy.is_down, approved = True, {paused.pending[0].call_id: Approve()}
    refused = resume_agent(top, paused.run_id, decisions=approved, **options).result.wait()
    policy.is_down = False
    assert refused.error.tag == "ResumeError"
    assert resume_agent(top, paused.run_id, **options).result.wait().output == "top(clerk(paid))"
