"""The result never raises, and every reader gets every event."""

import asyncio
import gc
import logging
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
import trio

from drover import AgentSpec, MemoryStorage, ModelError, ModelResponse, Quota, run_agent
from drover.testing import call


def only_end(handle):
    events = list(handle.events)
    assert [event for event in events if event.kind == "run_end"] == events[-1:]
    return events[-1]


@pytest.fixture
def held(agent):
    """A spec whose run cannot end until the gate is set."""
    gate = threading.Event()

    def hold():
        gate.wait(30)

    yield agent(call("hold"), "all done now", tools=[hold]), gate
    gate.set()


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    "kind", [asyncio.CancelledError, SystemExit, KeyboardInterrupt, GeneratorExit, StopIteration]
)
def test_whatever_a_tool_raises_is_only_its_own_failure(agent, on_loop, kind, is_async):
    def fail():
        raise kind

    async def fail_async():
        await anyio.lowlevel.checkpoint()
        raise kind

    broken = fail_async if is_async else fail

    async def main():
        return await run_agent(agent(call(broken.__name__), "ok", tools=[broken]), "go").result

    result = on_loop(main)
    assert result.output == "ok"
    assert result.messages[2].is_error
    assert "The tool raised" in result.messages[2].content


class Broken:
    name = "broken:model"

    def __init__(self, outcome):
        self.outcome = outcome

    async def respond(self, request, deltas):
        if isinstance(self.outcome, BaseException):
            raise self.outcome
        return self.outcome


@pytest.mark.parametrize(
    "outcome",
    [
        RuntimeError("s3cret"),
        SystemExit("s3cret"),
        BaseException("s3cret"),
        asyncio.CancelledError(),
        None,
        ModelResponse(["not a part"]),
        ModelResponse([], usage=None),
    ],
    ids=repr,
)
def test_a_broken_model_gives_a_result(on_loop, outcome):
    async def main():
        handle = run_agent(AgentSpec(id="a", model=Broken(outcome)), "go")
        return handle, await handle.result

    handle, result = on_loop(main)
    assert result.error and "s3cret" not in result.error.message
    assert only_end(handle).status == result.status != "success"


@pytest.mark.parametrize(
    "options",
    [
        {"run_id": ""},
        {"run_id": 7},
        {"cwd": "/no/such/folder"},
        {"env": {"A": 1}},
        {"meta": [1]},
        {"services": 3},
        {"signal": threading.Event()},
        {"on_approval": True},
        {"history": "hello"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_bad_option_is_a_config_error_that_names_it(agent, options):
    spec = agent("unused")
    handle = run_agent(spec, "go", **options)
    error = handle.result.wait().error
    assert error.tag == "ConfigError" and next(iter(options)) in error.message
    assert only_end(handle).error == error
    assert not spec.model.requests


@pytest.mark.parametrize("spec", [None, AgentSpec(id="a", model="openai-chat:needs-a-key")])
def test_an_unusable_spec_is_a_config_error(spec):
    assert run_agent(spec, "go").result.wait().error.tag == "ConfigError"


@pytest.mark.parametrize(
    ("reply", "input", "records"),
    [(ModelError("no credit"), "go", 1), ("ok", 5, 1), (call("x"), "go", 1), ("ok", "go", 0)],
)
def test_a_failed_run_is_logged_once(agent, caplog, reply, input, records):
    handle = run_agent(agent(reply, quota=Quota(max_turns=1)), input)
    assert handle.result.wait() is handle.result.wait()
    only_end(handle)
    assert [(r.name, handle.run_id in r.message) for r in caplog.records] == [
        ("drover", True)
    ] * records


def test_a_broken_log_handler_cannot_hold_back_the_result(agent, monkeypatch):
    handler = logging.Handler()  # Its `emit` raises.
    monkeypatch.setattr(logging.getLogger("drover"), "handlers", [handler])
    assert run_agent(agent(ModelError("no")), "go").result.wait(5).error.tag == "ModelError"
    assert run_agent(agent(), 5).result.wait(5).error.tag == "InputValidationError"


def test_every_reader_gets_every_event_wherever_it_reads(held, on_loop):
    spec, gate = held
    reading = threading.Semaphore(0)

    def read(handle):
        return [reading.release() or e if e.kind == "run_start" else e for e in handle.events]

    async def aread(handle):
        return [reading.release() or e if e.kind == "run_start" else e async for e in handle.events]

    def open_gate():
        assert all(reading.acquire(timeout=30) for _ in range(4))
        gate.set()

    async def main():
        handle = run_agent(spec, "go")
        others = [
            pool.submit(read, handle),
            pool.submit(asyncio.run, aread(handle)),
            pool.submit(trio.run, aread, handle),
        ]
        pool.submit(open_gate)
        return handle, await aread(handle), others

    with ThreadPoolExecutor(4) as pool:
        handle, events, others = on_loop(main)
    late = [read(handle), asyncio.run(aread(handle)), trio.run(aread, handle)]
    assert [other.result() for other in others] + late == [events] * 6
    assert only_end(handle).status == "success"


def test_a_run_finishes_with_no_reader_and_no_handle(agent):
    asked = threading.Event()
    run_agent(agent(call("x"), lambda request: asked.set() or "ok"), "go")
    assert asked.wait(30)


def test_a_blocking_waiter_that_gives_up_leaves_the_run_alone(held):
    spec, gate = held
    handle = run_agent(spec, "go")
    for timeout in (0, 0.01):
        with pytest.raises(TimeoutError):
            handle.result.wait(timeout)
    assert next(iter(handle.events)).kind == "run_start"
    assert not handle.result.done()
    gate.set()
    assert handle.result.wait().status == "success"


def test_a_cancelled_waiter_leaves_the_run_alone(held, on_loop):
    spec, gate = held

    async def main():
        handle = run_agent(spec, "go")
        with pytest.raises(TimeoutError), anyio.fail_after(0.01):
            await handle.result
        with pytest.raises(TimeoutError), anyio.fail_after(0.01):
            [event async for event in handle.events]
        gate.set()
        assert await handle.result is await handle.result
        return handle.result.wait()

    assert on_loop(main).status == "success"


def test_a_result_works_with_asyncio_helpers(held, agent):
    spec, gate = held

    async def main():
        handle = run_agent(spec, "go")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(handle.result, 0.01)
        gate.set()
        return await asyncio.gather(handle.result, run_agent(agent("two"), "go").result)

    assert [result.output for result in asyncio.run(main())] == ["all done now", "two"]


def test_a_finished_run_is_freed_without_the_garbage_collector(agent):
    async def main():
        handle = run_agent(agent("ok"), "go", storage=MemoryStorage())
        await handle.result
        await asyncio.sleep(0)
        return weakref.ref(handle._launch)

    gc.disable()
    try:
        assert asyncio.run(main())() is None
    finally:
        gc.enable()
