"""What a resume does for each way that a log can end, and what each decision does."""

import dataclasses

import anyio
import pytest
from fault_sweep import wrapped

from drover import (
    Approve,
    Completed,
    Deny,
    Failed,
    Rerun,
    ResumeError,
    StorageError,
    ToolError,
    run_agent,
    tool,
)
from drover.testing import call


def pay(to):
    return call("pay", to=to)


def told(result):
    return [message.content for message in result.messages if message.role == "tool"]


def waiting(result):
    assert result.status == "paused"
    return [(pending.kind, pending.input["to"]) for pending in result.pending]


def test_after_the_input_the_model_is_asked(agent, crash, resume):
    spec = agent("Lost.", "Done.")
    assert crash(spec, "model_responded").status == "paused"
    assert resume(spec).output == "Done."


def test_a_stored_answer_settles_without_the_model(storage, agent, start, resume):
    async def write(proceed, records):
        await proceed()
        if records[-1]["kind"] == "run_ended":
            raise StorageError("Unconfirmed.")

    spec = agent("Done.")
    assert start(spec, storage=wrapped(storage, write)).error.tag == "StorageError"
    assert storage.get_run("r").output == "Done."  # An answer and its settlement share a write.
    assert "'success'" in resume(spec).error.message


def test_calls_that_had_not_started_run_without_the_model(agent, bank, crash, resume):
    spec = agent(pay("a"), "Done.", tools=[bank.tool(needs_approval=lambda to: False)])
    assert (crash(spec, "call_started").pending, bank.paid) == ([], [])
    assert (resume(spec).output, bank.paid, len(spec.model.requests)) == ("Done.", ["a"], 2)


def test_an_idempotent_call_runs_again_with_its_key(agent, bank, crash, resume):
    spec = agent(pay("a"), pay("a"), "Done.", tools=[bank.tool(idempotent=True)])
    assert not crash(spec, "call_ended").pending
    assert resume(spec).output == "Done."
    assert bank.keys[0] == bank.keys[1] != bank.keys[2]


def test_a_call_that_has_started_is_not_put_up_for_approval(agent, bank, crash, resume):
    guarded = bank.tool(idempotent=True, needs_approval=lambda to: to in bank.paid)
    spec = agent(pay("a"), "Done.", tools=[guarded])
    crash(spec, "call_ended")
    assert resume(spec).output == "Done."


@pytest.mark.parametrize("was_idempotent", [False, True])
def test_drift_never_makes_a_call_safe_to_repeat(agent, bank, crash, resume, was_idempotent):
    spec = agent(pay("a"), tools=[bank.tool(idempotent=was_idempotent)])
    crash(spec, "call_ended")
    spec = dataclasses.replace(spec, tools=[bank.tool(idempotent=not was_idempotent)])
    assert waiting(resume(spec, accept_drift=True)) == [("unknown_outcome", "a")]
    assert bank.paid == ["a"]


@pytest.mark.parametrize("cause", ["crash", "timeout"])
@pytest.mark.parametrize(
    ("decision", "runs", "said"),
    [
        (Completed({"id": 7}), 1, '{"id":7}'),
        (Failed("Declined."), 1, "This call failed, and had no effect. Declined."),
        (Rerun(), 2, "paid a"),
    ],
)
def test_an_unknown_outcome_waits_for_a_decision(
    agent, bank, crash, start, resume, cause, decision, runs, said
):
    spec = agent(pay("a"), "Done.", tools=[bank.tool(timeout=0.01 if cause == "timeout" else None)])
    bank.then["a"] = "hang" if cause == "timeout" else None
    stopped = crash(spec, "call_ended") if cause == "crash" else start(spec)
    for result in (stopped, resume(spec, on_approval=lambda _: Approve())):
        assert (waiting(result), told(result)) == ([("unknown_outcome", "a")], [])
    assert resume(spec, Approve()).error.tag == "ResumeError"
    result = resume(dataclasses.replace(spec, tools=[bank.tool()]), decision)
    assert (result.output, told(result)) == ("Done.", [said])
    assert bank.keys == [stopped.pending[0].call_id] * runs


def test_an_idempotent_call_that_times_out_just_fails(agent, bank, start):
    bank.then["a"] = "hang"
    result = start(agent(pay("a"), "Done.", tools=[bank.tool(idempotent=True, timeout=0.01)]))
    assert told(result) == ["The call timed out after 0.01 s."]


def test_a_rerun_that_never_came_leaves_the_call_in_doubt(storage, agent, bank, crash):
    [pending] = crash(agent(pay("a"), tools=[bank.tool()]), "call_ended").pending
    storage.decide("r", {pending.call_id: Rerun()})
    storage.cancel_run("r")
    assert "may have taken effect" in told(storage.get_run("r"))[0]


@pytest.mark.parametrize("across_a_resume", [False, True])
def test_a_repeat_of_a_call_in_doubt_does_not_run(agent, bank, start, resume, across_a_resume):
    bank.then["a"] = TimeoutError()
    tools = [bank.tool(), bank.tool("ask", needs_approval=True)]
    between = call("ask" if across_a_resume else "pay", to="b")
    spec = agent(pay("a"), between, pay("a"), "Done.", tools=tools)
    result = start(spec)
    result = resume(spec, Approve()) if across_a_resume else result
    assert "may have taken effect" in told(result)[0]
    assert waiting(result) == [("unknown_outcome", "a")]
    assert (resume(spec, Completed("ok")).output, bank.paid) == ("Done.", ["a", "b"])


def test_rerunning_a_repeat_uses_the_key_of_the_call_in_doubt(agent, bank, start, resume):
    spec = agent(pay("a"), pay("a"), pay("a"), pay("a"), "Done.", tools=[bank.tool()])
    bank.then["a"] = TimeoutError()
    start(spec)
    bank.then["a"] = TimeoutError()
    assert waiting(resume(spec, Rerun())) == [("unknown_outcome", "a")]
    assert waiting(resume(spec, Rerun())) == [("unknown_outcome", "a")]
    assert resume(spec, Completed("ok")).output == "Done."
    assert bank.keys == [bank.keys[0]] * 3


@pytest.mark.parametrize("cause", [TimeoutError(), "hang"])
@pytest.mark.parametrize(("decision", "is_lifted"), [(Completed("ok"), False), (Failed(), True)])
def test_only_a_decision_that_it_failed_lifts_the_doubt(
    agent, bank, start, resume, cause, decision, is_lifted
):
    bank.then["a"] = cause
    repeats = [pay("a")] * (1 if cause == "hang" else 2)
    tools = [bank.tool(timeout=0.01 if cause == "hang" else None)]
    start(spec := agent(pay("a"), *repeats, "Done.", tools=tools))
    result = resume(dataclasses.replace(spec, tools=[bank.tool()]), decision)
    assert (result.status, len(bank.paid)) == (("success", 2) if is_lifted else ("paused", 1))


def test_an_approval_does_not_cover_a_doubt_that_arose_after_it(agent, bank, start, resume):
    bank.then["a"] = TimeoutError()
    spec = agent([pay("a"), pay("a")], tools=[bank.tool(needs_approval=True, sequential=True)])
    start(spec)
    assert waiting(resume(spec, Approve(), Approve())) == [("unknown_outcome", "a")]
    assert bank.paid == ["a"]


def test_a_predicate_cannot_change_the_arguments_that_run(agent, start, resume):
    @tool(needs_approval=lambda to: to.pop())
    def pay(to: list[str]):
        return to

    start(spec := agent(call("pay", to=["a", "b"]), "Done.", tools=[pay]))
    assert told(resume(spec, Approve())) == ['["a","b"]']


def test_a_tool_error_leaves_no_doubt(agent, bank, start):
    bank.then["a"] = ToolError("Try again.")
    result = start(agent(pay("a"), pay("a"), "Done.", tools=[bank.tool()]))
    assert told(result) == ["Try again.", "paid a"]


def test_approvals_come_in_any_order_a_few_at_a_time(agent, bank, start, resume):
    guarded = bank.tool(needs_approval=lambda to: to != "free")
    spec = agent([pay(to) for to in ("a", "free", "b", "c")], "Done.", tools=[guarded])
    assert (waiting(start(spec)), bank.paid) == ([("approval", to) for to in "abc"], ["free"])
    assert len(waiting(resume(spec))) == 3
    assert waiting(resume(spec, None, Deny("No."), Approve())) == [("approval", "a")]
    assert (bank.paid, len(spec.model.requests)) == (["free", "c"], 1)
    denied = "This call was denied, and did not run. No."
    assert told(resume(spec, Approve())) == ["paid a", "paid free", denied, "paid c"]


def test_an_approval_covers_one_call(agent, bank, start, resume):
    spec = agent(pay("a"), pay("a"), tools=[bank.tool(needs_approval=True)])
    given = {start(spec).pending[0].call_id: Approve()}
    assert waiting(resume(spec, decisions=given)) == [("approval", "a")]
    assert (resume(spec, decisions=given).error.tag, bank.paid) == ("ResumeError", ["a"])


@pytest.mark.parametrize("verdict", [None, 0, True])
def test_a_predicate_sees_validated_arguments_and_only_false_clears(agent, start, verdict):
    seen = []

    @tool(needs_approval=lambda cents: seen.append(cents) or verdict)
    def refund(cents: int): ...

    assert start(agent(call("refund", cents="5"), tools=[refund])).pending[0].kind == "approval"
    assert seen == [5]


def test_a_recorded_decision_waits_for_the_next_resume(storage, agent, bank, start, resume):
    spec = agent([pay("a"), pay("b")], "Done.", tools=[bank.tool(needs_approval=True)])
    a, b = (pending.call_id for pending in start(spec).pending)
    storage.decide("r", {b: Approve()}, by="ada")
    with pytest.raises(ResumeError):
        storage.decide("r", {a: Approve(), b: Deny()}, by="eve")
    assert (waiting(storage.get_run("r")), bank.paid) == ([("approval", "a")], [])
    assert (resume(spec, on_approval=lambda _: Deny()).output, bank.paid) == ("Done.", ["b"])
    rulings = [(r.call_id, r.verdict, r.by) for r in storage.get_run("r").decisions]
    assert rulings == [(b, "approve", "ada"), (a, "deny", None)]


def test_sequential_calls_keep_call_order_whatever_the_order_of_approval(
    agent, bank, start, resume
):
    tools = [bank.tool(sequential=True, needs_approval=True), bank.tool("free")]
    calls = [call("free", to="first"), pay("a"), call("free", to="between"), pay("b")]
    spec = agent(calls, "Done.", tools=tools)
    assert waiting(start(spec)) == [("approval", "a"), ("approval", "b")]
    assert (waiting(resume(spec, None, Approve())), bank.paid) == ([("approval", "a")], ["first"])
    assert resume(spec, Approve()).output == "Done."
    assert bank.paid == ["first", "a", "between", "b"]


def test_each_result_is_stored_as_its_call_finishes(storage, agent, bank, on_loop):
    bank.then["slow"] = "hang"
    spec = agent([pay("slow"), pay("quick")], tools=[bank.tool()])

    async def main():
        handle = run_agent(spec, "Go.", storage=storage, run_id="r")
        async for event in handle.events:
            if event.kind == "tool_call_end" and event.output == "paid quick":
                assert told(await storage.aio.get_run("r")) == ["paid quick"]
                handle.abort()
        assert "may have taken effect" in told(await handle.result)[0]

    on_loop(main)


def test_a_sync_call_that_waits_for_a_thread_is_never_unknown(storage, agent, monkeypatch):
    monkeypatch.setattr("drover.facade.threads.THREADS_PER_LOOP", 1)
    paid = []

    @tool(name="pay")
    def pay_sync(to: str):
        paid.append(to)

    async def write(proceed, records):
        if paid:
            raise StorageError("Crashed.")
        await proceed()

    async def main():
        spec = agent([pay(to) for to in "abc"], tools=[pay_sync])
        await run_agent(spec, "Go.", storage=wrapped(storage, write), run_id="r").result

    anyio.run(main)
    assert (waiting(storage.get_run("r")), paid) == ([("unknown_outcome", "a")], ["a"])
