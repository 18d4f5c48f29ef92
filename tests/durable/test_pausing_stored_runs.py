"""What a pause cuts, what it waits for, and what it leaves to resume."""

import threading

import anyio
import pytest
from fault_sweep import wrapped

from drover import AgentSpec, resume_agent, run_agent, tool
from drover.testing import call


async def first(handle, kind):
    async for event in handle.events:
        if event.kind == kind:
            return event
    raise AssertionError(f"There was no {kind}.")


def test_a_pause_before_the_first_step_stores_the_run(storage, agent, on_loop):
    spec = agent("Done.")

    async def main():
        handle = run_agent(spec, "Go.", storage=storage)
        handle.pause()
        assert ((await handle.result).status, spec.model.requests) == ("paused", [])
        resumed = resume_agent(spec, handle.run_id, storage=storage)
        assert (await first(resumed, "run_start")).resumed
        return await resumed.result

    assert on_loop(main).output == "Done."


def test_a_pause_cuts_the_model_call(storage, agent, resume):
    asked = threading.Event()

    async def never(request):
        asked.set()
        await anyio.sleep_forever()

    spec = agent(never, "Done.")
    with run_agent(spec, "Go.", storage=storage, run_id="r") as handle:
        assert asked.wait(30)
    assert handle.result.wait().status == "paused"
    assert (resume(spec).output, storage.get_run("r").turns) == ("Done.", 1)


@pytest.mark.parametrize(
    ("reply", "status"), [("Done.", "success"), (call("pay", to="a"), "paused")]
)
def test_a_complete_answer_wins_and_a_call_does_not_start(storage, agent, bank, reply, status):
    class Model:
        name = "pausing"

        async def respond(self, request, deltas):
            response = await agent(reply).model.respond(request, deltas)
            self.handle.pause()
            return response

    async def main():
        spec = AgentSpec(id="a", model=Model(), tools=[bank.tool()])
        spec.model.handle = run_agent(spec, "Go.", storage=storage)
        return await spec.model.handle.result

    result = anyio.run(main)
    assert (result.status, result.turns, result.pending, bank.paid) == (status, 1, [], [])


@pytest.mark.parametrize("is_sync", [False, True])
def test_running_tools_finish_and_nothing_new_starts(storage, agent, bank, on_loop, is_sync):
    go = threading.Event()

    def wait():
        return go.wait(30)

    async def wait_async():
        return await anyio.to_thread.run_sync(wait)

    tools = [tool(wait if is_sync else wait_async, name="wait"), bank.tool(sequential=True)]
    spec = agent([call("wait"), call("pay", to="a")], "Done.", tools=tools)

    async def main():
        handle = run_agent(spec, "Go.", storage=storage, run_id="r")
        await first(handle, "tool_call_start")
        handle.pause()
        await anyio.wait_all_tasks_blocked()
        go.set()
        await handle.result
        run = await storage.aio.get_run("r")
        assert (run.status, run.pending, run.messages[-1].content) == ("paused", [], "true")
        assert not bank.paid
        return await resume_agent(spec, "r", storage=storage).result

    assert (on_loop(main).output, bank.paid) == ("Done.", ["a"])


def test_abort_overrides_a_pause_under_way(storage, agent, bank, on_loop):
    bank.then["a"] = "hang"

    async def main():
        spec = agent(call("pay", to="a"), tools=[bank.tool()])
        handle = run_agent(spec, "Go.", storage=storage, run_id="r")
        await first(handle, "tool_call_start")
        for stop in (handle.pause, handle.abort, handle.pause):
            stop()
            await anyio.lowlevel.checkpoint()
        return await handle.result

    assert on_loop(main).status == storage.get_run("r").status == "cancelled"


@pytest.mark.parametrize(
    ("stop", "status", "paid"), [("pause", "paused", ["a"]), ("abort", "cancelled", [])]
)
def test_a_stop_never_cancels_an_append(storage, agent, bank, on_loop, stop, status, paid):
    async def main():
        async def write(proceed, records):
            if records[-1]["kind"] == "call_started":
                getattr(handle, stop)()
                await anyio.wait_all_tasks_blocked()
            await proceed()

        spec = agent(call("pay", to="a"), tools=[bank.tool()])
        handle = run_agent(spec, "Go.", storage=wrapped(storage, write), run_id="r")
        return await handle.result

    assert (on_loop(main).status, bank.paid) == (status, paid)
    assert "tool_call_start" in [item.event.kind for item in storage.get_run("r").events]
