"""When a resume is refused, and what it keeps from the run's start."""

import dataclasses
import time

import anyio
import pytest

from drover import Approve, Completed, Deny, Quota, RunContext, resume_agent, run_agent, tool
from drover.testing import ScriptedModel, call


@pytest.fixture
def spec(agent, bank):
    tools = [bank.tool(needs_approval=True), bank.tool("other")]
    return agent(call("pay", to="a"), "Done.", tools=tools, system_prompt="Be brief.")


@pytest.fixture
def refusal(storage, resume, records):
    """Gives the message of a resume that must be refused and change nothing."""

    def refusal(spec, *answers, **options):
        before = records(), storage.list_runs()
        result = resume(spec, *answers, **options)
        assert (result.status, result.error.tag) == ("error", "ResumeError")
        assert (records(), storage.list_runs()) == before
        return result.error.message

    return refusal


def test_a_missing_run_is_refused(storage, spec, resume):
    assert str(resume(spec).error).startswith("ResumeError: There is no run 'r'")
    assert not storage.list_runs().runs


def test_a_settled_run_is_refused(spec, start, refusal):
    start(spec, on_approval=lambda _: Approve())
    assert "'success'" in refusal(spec)


def test_a_running_run_is_refused(storage, agent, bank, refusal):
    bank.then["a"] = "hang"
    spec = agent(call("pay", to="a"), tools=[bank.tool()])
    handle = run_agent(spec, "Go.", storage=storage, run_id="r")
    next(event for event in handle.events if event.kind == "tool_call_start")
    assert "'running'" in refusal(spec)
    handle.abort()
    assert handle.result.wait().status == "cancelled"


def test_another_agent_is_refused_even_with_accept_drift(spec, start, refusal):
    start(spec)
    assert "'test'" in refusal(dataclasses.replace(spec, id="other"), accept_drift=True)


def test_one_decision_that_does_not_fit_refuses_them_all(spec, bank, start, resume, refusal):
    [pending] = start(spec).pending
    assert "'nope'" in refusal(spec, decisions={pending.call_id: Approve(), "nope": Approve()})
    for wrong in (Completed("x"), True, Approve):
        assert "Approve() or Deny()" in refusal(spec, wrong)
    assert not bank.paid
    assert resume(spec, Approve()).output == "Done."


def test_each_part_that_drifted_is_named(spec, bank, start, refusal):
    def pay(to: int): ...

    start(spec)
    guarded, other = spec.tools
    for said, change in [
        ("system_prompt was changed", {"system_prompt": "Be long."}),
        ("model was changed", {"model": ScriptedModel([], name="another")}),
        ("input_type was changed", {"input_type": int}),
        ("output_type was changed", {"output_type": int}),
        ("tool 'other' was removed", {"tools": [guarded]}),
        ("tool 'new' was added", {"tools": [guarded, other, bank.tool("new")]}),
        ("tool 'pay' was changed", {"tools": [bank.tool(), other]}),
        ("tool 'pay' was changed", {"tools": [tool(pay, needs_approval=True), other]}),
        ("tool 'other' was changed", {"tools": [guarded, bank.tool("other", idempotent=True)]}),
    ]:
        assert f": {said}." in refusal(dataclasses.replace(spec, **change), Approve())


def test_order_wording_and_quota_are_not_drift(spec, bank, start, resume):
    start(spec)
    tools = [bank.tool("other", description="New."), bank.tool(needs_approval=True)]
    same = dataclasses.replace(spec, tools=tools, description="New.", quota=Quota(max_turns=9))
    assert resume(same, Approve()).output == "Done."


def test_another_cwd_or_a_missing_env_name_is_drift(spec, start, resume, refusal, tmp_path):
    start(spec, env={"KEY": "old"})
    assert "env lacks 'KEY'" in refusal(spec)
    assert "cwd was" in refusal(spec, env={"KEY": "old"}, cwd=tmp_path)
    assert resume(spec, Approve(), env={"KEY": "new", "MORE": "x"}).output == "Done."


def test_accepted_drift_is_recorded_and_is_the_new_baseline(storage, spec, start, resume, refusal):
    start(spec)
    new = dataclasses.replace(spec, system_prompt="Be long.")
    assert resume(new, accept_drift=True).status == "paused"
    assert storage.get_run("r").accepted_drift == ["system_prompt was changed"]
    assert "system_prompt" in refusal(spec)
    assert resume(new, Deny()).output == "Done."
    assert spec.model.requests[-1].system_prompt == "Be long."


def test_the_computed_prompt_meta_and_cwd_are_reused(agent, start, resume, tmp_path):
    prompts, seen = iter(["First.", "Second."]), []

    @tool(needs_approval=True)
    def look(context: RunContext):
        seen.append((context.meta["user"], context.cwd, context.conversation_id))

    spec = agent(call("look"), "Done.", tools=[look], system_prompt=lambda _: next(prompts))
    start(spec, meta={"user": "ada"}, cwd=tmp_path, conversation_id="c")
    resume(spec, Approve(), meta={"user": "eve"})
    assert seen == [("ada", tmp_path.resolve(), "c")]
    assert [request.system_prompt for request in spec.model.requests] == ["First."] * 2


def test_of_racing_resumes_exactly_one_proceeds(storage, spec, bank, start, on_loop):
    decisions = {start(spec).pending[0].call_id: Approve()}

    async def main():
        handles = [resume_agent(spec, "r", storage=storage, decisions=decisions) for _ in range(5)]
        return [await handle.result for handle in handles]

    ends = sorted(result.output or result.error.tag for result in on_loop(main))
    assert (ends, bank.paid) == (["Done."] + ["ResumeError"] * 4, ["a"])


def test_turns_usage_and_their_quota_span_resumes(agent, bank, start, resume):
    replies = [call("pay", to=to) for to in "abc"]
    spec = agent(*replies, tools=[bank.tool(needs_approval=True)], quota=Quota(max_turns=2))
    results = [start(spec), resume(spec, Approve()), resume(spec, Approve())]
    counts = [(r.status, r.turns, r.usage.input_tokens) for r in results]
    assert counts == [("paused", 1, 1), ("paused", 2, 4), ("quota", 2, 4)]


def test_max_seconds_counts_earlier_attempts(agent, bank, start, resume):
    async def slowly(request):
        await anyio.sleep(0.05)
        return call("pay", to="a")

    spec = agent(slowly, "Done.", tools=[bank.tool(needs_approval=True)])
    start(spec)
    result = resume(dataclasses.replace(spec, quota=Quota(max_seconds=0.04)), Approve())
    assert (result.status, bank.paid) == ("quota", [])


@pytest.mark.parametrize("storage", ["memory"], indirect=True)
def test_max_seconds_does_not_count_time_paused(spec, start, resume, records):
    start(spec)
    first, *_, last = records()
    # However slow the machine was, the pause is longer than all that the quota has left.
    quota = Quota(max_seconds=last["time"] - first["time"] + 1)
    time.sleep(1)
    assert resume(dataclasses.replace(spec, quota=quota), Approve()).output == "Done."
