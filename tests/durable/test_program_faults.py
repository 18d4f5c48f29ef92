"""Whichever write of a pass fails, nobody is paid twice and the model hears of every payment."""

import itertools
import logging

import pytest
from fault_sweep import wrapped

from drover import (
    AgentSpec,
    Completed,
    Failed,
    Rerun,
    RunContext,
    SqliteStorage,
    StorageError,
    code_mode,
    resume_agent,
    run_agent,
    static_registry,
)
from drover.codemode import MontyExecutor
from drover.testing import ScriptedModel, call

pytestmark = [pytest.mark.codemode, pytest.mark.anyio]

PROGRAM = """import asyncio
async def attempt(to):
    try:
        await pay(to)
    except RuntimeError:
        pass
await attempt('a')
await asyncio.gather(attempt('b'), attempt('c'))
"""
REPLIES = [
    call("run_code", code=f"{PROGRAM}1 / 0"),
    call("run_code", code=f"{PROGRAM}await attempt('d')"),
    "Done.",
]


def in_order(replies):
    return ScriptedModel(lambda asked: replies[sum(m.role == "assistant" for m in asked.messages)])


async def trial(storage, fault, side, decision, is_subagent):
    """Gives whether the run had that many writes."""
    writes, started, paid = itertools.count(), set(), []

    async def write(proceed, records):
        fails = next(writes) == fault
        if not (fails and side == "before"):
            await proceed()
        if fails:
            raise StorageError("Injected.")
        started.update(r["call_id"] for r in records if r["kind"] == "call_started")

    async def pay(to: str, context: RunContext) -> None:
        paid.append(to if context.call_id in started else "on an unconfirmed write")

    run_code = code_mode([pay], executor=MontyExecutor())
    spec = payer = AgentSpec(id="payer", model=in_order(REPLIES), tools=[run_code])
    if is_subagent:
        model = in_order([call("task", agent_type="payer", prompt="Go."), "Done."])
        spec = AgentSpec(id="lead", model=model, subagents=["payer"])
    options = {
        "storage": wrapped(storage, write),
        "agent_registry": static_registry({"payer": payer}),
    }

    result = await run_agent(spec, "Go.", **options).result
    if result.status != "success":
        assert "Injected" in str(result.error)
        if (fault, side) == (0, "before"):
            return True
    paid_by_then, decided = list(paid), False
    while (run := await storage.aio.get_run(result.run_id)).status == "paused":
        decisions = {pending.call_id: decision for pending in run.pending}
        decided |= bool(decisions)
        assert all(pending.tool_name == "run_code" for pending in run.pending)
        await resume_agent(spec, run.run_id, decisions=decisions, **options).result
    assert run.status == "success"

    messages = payer.model.requests[-1].messages
    told = "".join(f"{message.content}\0" for message in messages if message.role == "tool")
    if decided and isinstance(decision, Completed):
        return True  # Whoever decided has vouched for the program, so the next starts afresh.
    assert len(set(paid)) == len(paid) and set(paid) <= set("abcd"), paid
    if decided and isinstance(decision, Failed):
        by_then = told[: told.index("\0", told.index("It crashed."))]
        assert all(f'"{to}"' in by_then for to in paid_by_then), (paid_by_then, by_then)
    else:
        doubted = told.partition("may have taken effect")[2]
        assert all(to in paid or f'"{to}"' in doubted for to in "abcd"), (paid, told)
    return next(writes) > fault


@pytest.mark.parametrize("decision", [Rerun(), Failed("It crashed."), Completed("Paid.")], ids=repr)
@pytest.mark.parametrize(("anyio_backend", "is_subagent"), [("asyncio", True), ("trio", False)])
async def test_a_fault_at_any_write_of_a_pass(
    anyio_backend, is_subagent, decision, tmp_path, caplog
):
    caplog.set_level(logging.CRITICAL, "drover")
    with SqliteStorage(tmp_path / "db") as storage:
        for fault in itertools.count():
            sides = "before", "after"
            if not all([await trial(storage, fault, s, decision, is_subagent) for s in sides]):
                break
    assert fault >= 10
