"""Abort, pause, signals and `with`."""

import asyncio
import contextlib
import threading

import anyio
import pytest

from drover import AbortSignal, Quota, run_agent, tool
from drover.testing import call


async def stall(request):
    await anyio.sleep_forever()


async def reach(handle, kind):
    async for event in handle.events:
        if event.kind == kind:
            return


@pytest.mark.parametrize("quota", [Quota(), Quota(max_seconds=600)], ids=["untimed", "timed"])
@pytest.mark.parametrize("where", ["loop", "thread", "other loop"])
@pytest.mark.parametrize("method", ["abort", "pause"])
def test_a_stop_from_anywhere_cuts_the_model_call(agent, on_loop, method, where, quota):
    async def main():
        handle = run_agent(agent(stall, quota=quota), "go")
        await reach(handle, "turn_start")

        async def stop():
            getattr(handle, method)()
            getattr(handle, method)()

        if where == "loop":
            await stop()
        elif where == "thread":
            threading.Thread(target=getattr(handle, method)).start()
        else:
            threading.Thread(target=lambda: anyio.run(stop, backend="trio")).start()
        with anyio.fail_after(5):
            return await handle.result

    result = on_loop(main)
    assert (result.status, result.error.tag) == ("cancelled", "CancelledError")


def test_a_stop_after_the_end_does_nothing(agent):
    handle = run_agent(agent("ok"), "go")
    events, result = list(handle.events), handle.result.wait()
    handle.abort()
    handle.pause()
    assert (list(handle.events), handle.result.wait()) == (events, result)


def test_a_complete_answer_wins_over_a_pause(agent, on_loop):
    async def main():
        handle = run_agent(agent(lambda request: handle.pause() or "done"), "go")
        return await handle.result

    assert on_loop(main).output == "done"


def test_abort_does_not_wait_for_a_sync_tool(agent, on_loop):
    started, gate, ended = threading.Event(), threading.Event(), threading.Event()

    def slow():
        started.set()
        gate.wait(30)
        ended.set()

    async def main():
        handle = run_agent(agent(call("slow"), tools=[slow]), "go")
        await anyio.to_thread.run_sync(started.wait, 30)
        handle.abort()
        return await handle.result

    assert on_loop(main).status == "cancelled"
    assert not ended.is_set()
    gate.set()
    assert ended.wait(30)


@pytest.mark.parametrize("calls", [1, 3])
@pytest.mark.parametrize("cause", ["abort", "timeout", "loop ends"])
def test_an_async_tool_can_await_in_its_finally(agent, on_loop, request, calls, cause):
    started, cleaned = [], []
    on_trio = "trio" in request.node.callspec.params["on_loop"]

    @tool(timeout=0.02 if cause == "timeout" else None)
    async def work():
        try:
            started.append(1)
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=on_trio):  # Plain asyncio code needs no shield.
                await anyio.sleep(0.005)
            cleaned.append(1)

    async def main():
        handle = run_agent(agent([call("work")] * calls, "ok", tools=[work]), "go")
        while len(started) < calls and not handle.result.done():
            await anyio.lowlevel.checkpoint()
        if cause == "abort":
            handle.abort()
        if cause != "loop ends":
            await handle.result
            assert cleaned == started
        return handle

    result = on_loop(main).result.wait(0)
    assert result.status == ("success" if cause == "timeout" else "cancelled")
    assert cleaned == started


def test_abort_gets_past_an_asyncio_tool_that_swallows_it(agent):
    started = threading.Event()

    async def stubborn():
        started.set()
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    handle = run_agent(agent(call("stubborn"), tools=[stubborn]), "go")
    assert started.wait(30)
    handle.abort()
    assert handle.result.wait(30).status == "cancelled"


@pytest.mark.parametrize("steps", range(12))
def test_a_sweep_that_cancels_every_task_ends_the_run(agent, steps):
    async def work():
        await asyncio.Event().wait()

    async def main():
        handle = run_agent(agent([call("work")] * 2, stall, tools=[work]), "go")
        for _ in range(steps + 1):
            await asyncio.sleep(0)
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        result = await asyncio.wait_for(handle.result, 30)
        assert asyncio.all_tasks() == {asyncio.current_task()}
        return result

    assert asyncio.run(main()).status == "cancelled"


def test_a_signal_aborts_its_runs_and_no_others(agent):
    signal = AbortSignal()
    handles = [run_agent(agent(stall), "go", signal=signal) for _ in range(5)]
    with run_agent(agent(stall), "go") as other:
        signal.abort()
        assert {handle.result.wait(30).status for handle in handles} == {"cancelled"}
        assert signal.aborted and not other.result.done()
    spec = agent("unused")
    assert run_agent(spec, "go", signal=signal).result.wait().status == "cancelled"
    assert not spec.model.requests


@pytest.mark.parametrize("error", [None, ValueError, KeyboardInterrupt, SystemExit])
def test_with_stops_the_run_and_waits_for_it(agent, error):
    expected = pytest.raises(error) if error else contextlib.nullcontext()
    with expected, run_agent(agent(stall), "go") as handle:
        next(iter(handle.events))
        if error:
            raise error
    assert handle.result.wait(0).status == "cancelled"


@pytest.mark.parametrize("leaving", ["normally", "raising", "cancelled", "cancelled at the end"])
def test_async_with_stops_the_run_and_waits_for_it(agent, on_loop, leaving):
    async def main():
        with contextlib.suppress(ValueError), anyio.CancelScope() as scope:
            async with run_agent(agent(stall), "go") as handle:
                await reach(handle, "turn_start")
                if leaving == "raising":
                    raise ValueError
                if leaving.startswith("cancelled"):
                    scope.cancel()
                if leaving == "cancelled":
                    await anyio.sleep_forever()
        assert handle.result.done()
        return await handle.result

    assert on_loop(main).status == "cancelled"
