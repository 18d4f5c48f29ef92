"""Whichever write or read fails, the run can be recovered and no effect happens twice."""

import asyncio
import logging

import anyio
import pytest
from fault_sweep import LONG_SCENARIOS, SCENARIOS, sweep, wrapped

from drover import (
    AgentSpec,
    MemoryStorage,
    Quota,
    SqliteStorage,
    StorageError,
    resume_agent,
    run_agent,
)
from drover.testing import ScriptedModel, call


@pytest.fixture
def quiet(caplog):
    caplog.set_level(logging.CRITICAL, "drover")


@pytest.mark.parametrize("name", SCENARIOS)
def test_any_two_faults_in_memory_recover_to_the_same_result(name, quiet, record_property):
    record_property("points", points := anyio.run(sweep, MemoryStorage, name))
    assert points > 50


@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.parametrize(("backend", "reach"), [("asyncio", 1), ("trio", 0)])
def test_faults_on_sqlite_recover_to_the_same_result(
    name, backend, reach, tmp_path, quiet, record_property
):
    points = anyio.run(sweep, lambda: SqliteStorage(tmp_path / "db"), name, reach, backend=backend)
    record_property("points", points)
    assert points >= 8


@pytest.mark.parametrize("name", LONG_SCENARIOS)
@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_faults_among_subagents_and_summaries_recover_to_the_same_result(
    name, backend, tmp_path, quiet, record_property
):
    on_disk = backend == "asyncio"
    make = (lambda: SqliteStorage(tmp_path / "db")) if on_disk else MemoryStorage
    record_property("points", points := anyio.run(sweep, make, name, 0, backend=backend))
    assert points >= 12


@pytest.mark.parametrize("calls", [1, 3])
@pytest.mark.parametrize("error", [OSError("password=hunter2"), asyncio.CancelledError()])
def test_no_tool_starts_whatever_a_write_raises(storage, agent, calls, error):
    paid, errors = [], [error]

    async def pay():
        paid.append(1)

    async def write(proceed, records):
        await anyio.lowlevel.checkpoint()
        if errors and any(record["kind"] == "call_started" for record in records):
            raise errors.pop()
        await proceed()

    spec = agent([call("pay")] * calls, call("pay"), "Done.", tools=[pay])
    result = run_agent(spec, "Go.", storage=wrapped(storage, write)).result.wait()
    assert (result.status, paid) == ("error", [])
    assert result.error.tag == "StorageError" and "hunter2" not in result.error.message
    assert resume_agent(spec, result.run_id, storage=storage).result.wait().output == "Done."
    assert paid == [1]


def test_a_read_that_fails_part_way_through_a_resume_changes_nothing(storage):
    reads = []

    async def look():
        pass

    async def reply(request):
        if len(request.messages) > 300:
            handle.pause()
        return call("look")

    async def read(proceed, _):
        reads.append(1)
        if len(reads) > 1:
            raise StorageError("The disk is failing.")
        return await proceed()

    async def main():
        nonlocal handle
        handle = run_agent(spec, "Go.", storage=storage, run_id="r")
        await handle.result
        before = await storage.aio.get_run("r")
        result = await resume_agent(spec, "r", storage=wrapped(storage, read, ["read"])).result
        assert str(result.error) == "StorageError: The disk is failing."
        assert await storage.aio.get_run("r") == before

    handle = None
    spec = AgentSpec(id="a", model=ScriptedModel(reply), tools=[look], quota=Quota(max_turns=200))
    anyio.run(main)
