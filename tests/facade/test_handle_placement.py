"""Where a run executes, and what reaches its tools there."""

import asyncio
import contextvars
import threading

import anyio
import pytest

from drover import AgentSpec, run_agent
from drover.facade import threads
from drover.testing import ScriptedModel, call

user = contextvars.ContextVar("user", default="nobody")


async def thread_id():
    return threading.get_ident()


def said(result):
    return [message.content for message in result.messages if message.role == "tool"]


@pytest.fixture
def locate(agent):
    return lambda: run_agent(agent(call("thread_id"), "ok", tools=[thread_id]), "go")


def test_blocking_callers_share_one_background_loop(locate):
    first, second = said(locate().result.wait()), said(locate().result.wait())
    assert first == second != [str(threading.get_ident())]


def test_a_run_stays_on_its_callers_loop(locate, on_loop):
    async def main():
        return await locate().result

    for _ in range(2):
        assert said(on_loop(main)) == [str(threading.get_ident())]


def test_a_blocking_read_moves_a_run_that_has_not_started(locate, on_loop):
    async def main():
        handle = locate()
        assert [event.kind for event in handle.events].count("run_start") == 1
        await anyio.lowlevel.checkpoint()
        return await handle.result, locate().result.wait()

    assert [said(result) for result in on_loop(main)] == [said(locate().result.wait())] * 2


def test_the_callers_loop_can_go_on_while_a_moved_run_is_in_mid_step(agent, on_loop):
    inside, gate = threading.Event(), threading.Event()

    def reply(request):
        inside.set()
        gate.wait(5)
        return "ok"

    async def main():
        handle = run_agent(agent(reply), "go")
        next(iter(handle.events))
        inside.wait(30)
        await anyio.wait_all_tasks_blocked()
        gate.set()
        return await handle.result

    assert on_loop(main).output == "ok"


def test_a_read_that_would_freeze_the_run_raises_at_once(agent, on_loop):
    async def main():
        gate = anyio.Event()
        handle = run_agent(agent(lambda request: gate.wait()), "go")
        made_elsewhere = await anyio.to_thread.run_sync(iter, handle.events)
        await anext(aiter(handle.events))
        for read in (handle.result.wait, lambda: list(handle.events), lambda: [*made_elsewhere]):
            with pytest.raises(RuntimeError, match=r"await handle\.result"):
                read()
        gate.set()
        return await handle.result

    assert on_loop(main).status == "success"


def test_an_async_tool_cannot_freeze_the_background_loop(agent):
    async def delegate():
        handle = run_agent(agent("inner"), "go")
        with pytest.raises(RuntimeError, match="await"):
            handle.result.wait()
        return (await handle.result).output

    spec = agent(call("delegate"), "ok", tools=[delegate])
    assert said(run_agent(spec, "go").result.wait(30)) == ["inner"]


@pytest.mark.parametrize("read", ["wait", "await", "async for"])
def test_a_run_whose_loop_was_closed_under_it_ends(agent, read):
    async def start():
        asyncio.get_running_loop().stop()
        return run_agent(agent("unused"), "go")

    async def status():
        async with asyncio.timeout(5):
            if read == "await":
                return (await handle.result).status
            return [event async for event in handle.events][-1].status

    loop = asyncio.new_event_loop()
    handle = loop.run_until_complete(start())
    loop.close()
    assert (
        handle.result.wait(5).status if read == "wait" else asyncio.run(status())
    ) == "cancelled"


@pytest.mark.parametrize("blocking", [False, True])
def test_context_variables_reach_tools_and_do_not_leak_back(agent, on_loop, blocking):
    def sync_user():
        assert threading.current_thread().name not in ("MainThread", "drover")
        return user.set("changed").old_value

    async def async_user():
        return user.set("changed").old_value

    async def main():
        user.set("ada")
        both = [call("sync_user"), call("async_user")]
        handle = run_agent(agent(both, *both, "ok", tools=[sync_user, async_user]), "go")
        user.set("later")
        result = handle.result.wait() if blocking else await handle.result
        assert user.get() == "later"
        return result

    assert said(on_loop(main)) == ["ada"] * 4


@pytest.mark.parametrize("how", ["wait", "asyncio", "trio"])
def test_a_sync_tool_can_run_an_agent_and_wait(agent, on_loop, how):
    def leaf():
        return user.get()

    async def inner():
        return await run_agent(agent(call("leaf"), "ok", tools=[leaf]), "go").result

    def delegate():
        if how == "wait":
            return said(run_agent(agent(call("leaf"), "ok", tools=[leaf]), "go").result.wait())[0]
        return said(anyio.run(inner, backend=how))[0]

    async def main():
        user.set("ada")
        return await run_agent(agent(call("delegate"), "ok", tools=[delegate]), "go").result

    assert said(on_loop(main)) == ["ada"]


def test_more_waiting_outer_tools_than_threads_do_not_starve_their_inner_runs(agent):
    all_threads_taken = threading.Event()
    barrier = threading.Barrier(threads.THREADS_PER_LOOP, all_threads_taken.set)

    def leaf():
        return "leaf"

    def reply(request):
        return "ok" if len(request.messages) > 1 else call("leaf")

    inner = AgentSpec(id="inner", model=ScriptedModel(reply), tools=[leaf])

    def delegate():
        if not all_threads_taken.is_set():
            barrier.wait(30)
        return said(run_agent(inner, "go").result.wait(30))[0]

    runs = threads.THREADS_PER_LOOP // 20 + 1
    specs = [agent([call("delegate")] * 20, "ok", tools=[delegate]) for _ in range(runs)]
    for handle in [run_agent(spec, "go") for spec in specs]:
        assert said(handle.result.wait(60)) == ["leaf"] * 20
