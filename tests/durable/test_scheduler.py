"""A scheduler sees each submission to its end, whatever becomes of single attempts."""

import asyncio
import dataclasses
import logging

import anyio
import pytest
from fault_sweep import wrapped

import drover_effect.durable.duty
import drover_effect.durable.scheduler
from drover import (
    AgentSpec,
    Approve,
    Completed,
    RunContext,
    SqliteStorage,
    StorageError,
    static_registry,
    tool,
)
from drover.host.live import Live
from drover.host.worker import Worker
from drover.testing import ScriptedModel, call
from drover_effect import Scheduler, home_of_conversation, home_of_run, submission_of


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch, caplog):
    monkeypatch.setattr(drover_effect.durable.duty, "_FIRST_BACKOFF_SECONDS", 0)
    caplog.set_level(logging.CRITICAL, "drover")


def scheduler(storage, *specs, workers=100, **options):
    worker = Worker(storage, static_registry({s.id: s for s in specs}), Live(), **options)
    return Scheduler(storage.ports, worker.perform, workers=workers, scan_seconds=0.01)


def work(storage, *specs, **options):
    """Until nothing is left that a scheduler can do."""
    asyncio.run(scheduler(storage, *specs, **options).run(until_idle=True))


@pytest.fixture
def submit(storage):
    def submit(input="Go.", conversation="c", agent="test"):
        submission = submission_of(conversation, agent, input, key=input, tenant="t", principal="p")
        return asyncio.run(storage.ports.ledger.admit(submission)).run.run_id

    return submit


def kinds(storage, run_id):
    return [stored.event.kind for stored in storage.get_run(run_id).events]


def paying(bank, **flags):
    def reply(request):
        return "Paid." if request.messages[-1].role == "tool" else call("pay", to="a")

    return AgentSpec(id="test", model=ScriptedModel(reply), tools=[bank.tool(**flags)])


def test_a_conversation_goes_in_order_and_others_go_beside_it(storage, submit):
    async def reply(request):
        said = [message.content for message in request.messages if message.role == "user"]
        if said == ["1"]:
            await other_began.wait()
        elif said == ["other"]:
            other_began.set()
        return " ".join(said)

    other_began = asyncio.Event()
    runs = [submit("1"), submit("2"), submit("3"), submit("other", "d")]
    work(storage, AgentSpec(id="test", model=ScriptedModel(reply)))
    assert [storage.get_run(run).output for run in runs] == ["1", "1 2", "1 2 3", "other"]


def test_a_paused_run_holds_its_conversation_but_no_worker(storage, submit, bank):
    spec, runs = paying(bank, needs_approval=True), [submit("1"), submit("2"), submit("3", "d")]
    work(storage, spec, workers=1)
    assert [storage.get_run(run).status for run in runs] == ["paused", "queued", "paused"]
    [pending] = storage.get_run(runs[0]).pending
    cursor = storage.requeue(runs[0], {pending.call_id: Approve()}, by="ops")
    work(storage, spec, workers=1)
    first = storage.get_run(runs[0])
    assert (first.output, first.decisions[0].by, bank.paid) == ("Paid.", "ops", ["a"])
    assert next(e.event for e in first.events if e.cursor > cursor).resumed
    assert storage.get_run(runs[1]).status == "paused"


def test_tools_and_subagents_know_whose_run_it_is(storage, submit, agent):
    seen = []

    def look(context: RunContext):
        seen.append((context.tenant, context.principal, home_of_run(context.run_id)))

    child = dataclasses.replace(agent(call("look"), "Seen.", tools=[look]), id="child")
    delegate = call("task", agent_type="child", prompt="Look.")
    submit()
    work(storage, agent(call("look"), delegate, "Done.", tools=[look], subagents=["child"]), child)
    assert seen == [("t", "p", home_of_conversation("c"))] * 2


def interrupted(storage, spec, bank, how):
    """Has a scheduler stop while the tool runs."""

    async def main():
        running = scheduler(storage, spec)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(running.run)
            while not bank.paid:
                await anyio.sleep(0.001)
            running.stop_claiming()
            how(running)

    asyncio.run(main())


def test_a_run_that_gives_way_goes_on_by_itself_with_no_ending_between(storage, submit, bank):
    async def pay(to: str):
        bank.paid.append(to)
        await anyio.sleep(0.2)

    spec, run = dataclasses.replace(paying(bank), tools=[pay]), submit()
    interrupted(storage, spec, bank, Scheduler.give_way)
    assert storage.get_run(run).status == "queued"
    work(storage, spec)
    assert (storage.get_run(run).output, bank.paid) == ("Paid.", ["a"])
    assert (kinds(storage, run).count("run_start"), kinds(storage, run).count("run_end")) == (2, 1)


def test_a_call_that_is_cut_off_waits_on_its_unknown_outcome(storage, submit, bank):
    spec, run, bank.then["a"] = paying(bank), submit(), "hang"
    interrupted(storage, spec, bank, Scheduler.abandon)
    work(storage, spec)
    [pending] = storage.get_run(run).pending
    assert (storage.get_run(run).status, pending.kind) == ("paused", "unknown_outcome")
    storage.requeue(run, {pending.call_id: Completed("paid")})
    work(storage, spec)
    assert (storage.get_run(run).output, bank.paid) == ("Paid.", ["a"])


@pytest.fixture
def cut_off(storage, submit, bank):
    """A run that has begun, and is queued again."""
    run, bank.then["a"] = submit(), "hang"
    interrupted(storage, paying(bank, idempotent=True), bank, Scheduler.abandon)
    return run


def test_drift_pauses_a_run_until_it_is_accepted(storage, bank, cut_off):
    changed = dataclasses.replace(paying(bank, idempotent=True), system_prompt="New.")
    for accept_drift in (False, True):
        work(storage, changed)
        run = storage.get_run(cut_off)
        assert run.status == "paused" and "system_prompt was changed" in run.error.message
        storage.requeue(cut_off, accept_drift=accept_drift)
        assert storage.get_run(cut_off).error is None
    work(storage, changed)
    run = storage.get_run(cut_off)
    assert (run.output, run.accepted_drift) == ("Paid.", ["system_prompt was changed"])


def test_a_missing_agent_pauses_a_begun_run_and_fails_a_new_one(storage, submit, agent, cut_off):
    new = submit("Unheard.", "d")
    work(storage)
    assert [storage.get_run(run).status for run in (cut_off, new)] == ["paused", "error"]
    assert all("no agent 'test'" in storage.get_run(run).error.message for run in (cut_off, new))
    submit("Next.", "d")
    work(storage, spec := agent("Fine."))
    assert [message.content for message in spec.model.requests[0].messages] == ["Next."]


def test_an_abort_needs_no_spec(storage, cut_off):
    storage.cancel_run(cut_off)
    work(storage)
    assert storage.get_run(cut_off).status == "cancelled"
    assert kinds(storage, cut_off)[-2:] == ["tool_call_end", "run_end"]


def test_a_pause_of_a_queued_run_holds_until_it_is_claimed(storage, submit, agent):
    storage.pause_run(run := submit())
    work(storage, spec := agent("Hello."))
    assert (storage.get_run(run).status, spec.model.requests) == ("paused", [])
    storage.requeue(run)
    work(storage, spec)
    assert storage.get_run(run).output == "Hello."


def test_ten_attempts_with_no_progress_settle_as_an_error(storage, submit, agent):
    asked = []

    def options(submitted):
        asked.append(submitted.run_id)
        if submitted.run_id == hopeless:
            raise OSError("secret")
        return {}

    hopeless, after = submit("1"), submit("2")
    work(storage, agent("Fine."), run_options=options)
    error = storage.get_run(hopeless).error
    assert error.message.startswith("10 attempts in a row") and asked.count(hopeless) == 10
    assert storage.get_run(after).output == "Fine."


def test_attempts_that_make_progress_are_not_bounded(storage, submit):
    writes, steps = 0, []

    async def every_fourth_fails(proceed, records):
        nonlocal writes
        if (writes := writes + 1) % 4 == 0:
            raise StorageError("Lost.")
        await proceed()

    def reply(request):
        return call("step") if len(request.messages) < 60 else "Done."

    step = tool(lambda: steps.append(1), name="step", idempotent=True)
    run, spec = submit(), AgentSpec(id="test", model=ScriptedModel(reply), tools=[step])
    work(wrapped(storage, every_fourth_fails), spec)
    assert storage.get_run(run).output == "Done." and kinds(storage, run).count("run_start") > 10


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_fault_at_any_write_settles_once_or_waits(storage, submit, bank, is_stored):
    for failing in range(1, 5):
        writes, bank.paid = 0, []

        async def one_fails(proceed, records, failing=failing):
            nonlocal writes
            if (writes := writes + 1) != failing or is_stored:
                await proceed()
            if writes == failing:
                raise StorageError("Lost.")

        run = submit(conversation=f"c{failing}")
        work(wrapped(storage, one_fails), paying(bank))
        stored = storage.get_run(run)
        if stored.status == "paused":
            assert stored.pending[0].kind == "unknown_outcome" and len(bank.paid) <= 1
        else:
            assert (stored.output, bank.paid) == ("Paid.", ["a"])
        assert kinds(storage, run).count("run_end") == 1


def test_a_safety_stop_holds_all_work_until_it_is_lifted(storage, submit, agent):
    run, ledger = submit(), storage.ports.ledger
    asyncio.run(ledger.set_safety_stop("Audit."))
    work(storage, spec := agent("Hello."))
    assert storage.get_run(run).status == "queued"
    asyncio.run(ledger.set_safety_stop(None))
    work(storage, spec)
    assert storage.get_run(run).output == "Hello."


def test_a_slow_run_outlives_one_that_kills_the_scheduler(storage, submit, agent, monkeypatch):
    monkeypatch.setattr(drover_effect.durable.scheduler, "_SUSPECTS_APART_SECONDS", 0.02)
    innocent, killer, spec = submit("1"), submit("2", "d"), agent("Fine.")

    async def one_life():
        async def options(submitted):
            if submitted.run_id == killer:
                life.cancel()
            await anyio.sleep(0.1)
            return {}

        with anyio.CancelScope() as life:
            await scheduler(storage, spec, run_options=options).run(until_idle=True)

    while storage.get_run(killer).status != "error":
        asyncio.run(one_life())
    assert storage.get_run(innocent).output == "Fine."


def test_drift_accepted_before_a_restore_does_not_cover_the_restore(tmp_path, bank):
    spec, path, copy = paying(bank, needs_approval=True), tmp_path / "a.db", tmp_path / "copy.db"
    submission = submission_of("c", "test", "Go.", key="k", tenant="t", principal="p")
    run = submission.run_id
    with SqliteStorage(path) as storage:
        asyncio.run(storage.ports.ledger.admit(submission))
        work(storage, spec)
        [pending] = storage.get_run(run).pending
        storage.requeue(run, {pending.call_id: Approve()}, accept_drift=True)
        storage.backup(copy)
        work(storage, spec)
    with SqliteStorage(path) as storage:
        storage.restore(copy)
    with SqliteStorage(path) as storage:
        work(storage, spec)
        assert bank.paid == ["a"] and "was restored" in storage.get_run(run).error.message
        storage.requeue(run, accept_drift=True)
        work(storage, spec)
        assert storage.get_run(run).output == "Paid."
