"""The parts of the Cloudflare runtime that need no workerd."""

import re
import time
from pathlib import Path

import anyio
import pytest

from drover import AgentSpec, ConfigError, MemoryStorage, static_registry
from drover.cloudflare.adapters import WorkerClock
from drover.cloudflare.alarms import Shifts
from drover.cloudflare.settings import VARIABLES, Settings
from drover.host.live import Live
from drover.host.worker import Worker
from drover.testing import ScriptedModel, call
from drover_effect import submission_of


class Bell:
    is_set = False

    async def set(self, at):
        self.is_set = True

    async def clear(self):
        self.is_set = False


class Room:
    def __init__(self, model, tools=(), **options):
        self.storage, self.bell = MemoryStorage(), Bell()
        agents = static_registry({"a": AgentSpec(id="a", model=model, tools=tools)})
        perform = Worker(self.storage, agents, Live()).perform
        self.shifts = Shifts(self.storage.ports, perform, self.bell, WorkerClock(), **options)

    async def admit(self):
        submission = submission_of("c", "a", "Go.", key="1", tenant=None, principal="p")
        await self.storage.ports.ledger.admit(submission)

    async def status(self):
        return (await self.storage.aio.list_runs()).runs[0].status


def test_an_alarm_that_rings_before_the_write_waits_for_it():
    async def main():
        room = Room(ScriptedModel("Done."))
        async with anyio.create_task_group() as tasks, room.shifts.changing():
            tasks.start_soon(room.shifts.work)
            await anyio.wait_all_tasks_blocked()
            assert room.bell.is_set
            await room.admit()
        assert (await room.status(), room.bell.is_set) == ("success", False)

    anyio.run(main)


def test_a_long_run_is_handed_on_to_the_next_alarm_between_tools():
    paid = []

    async def pay():
        await anyio.sleep(0.3)
        paid.append(1)

    async def main():
        model = ScriptedModel(lambda request: "Done." if paid else call("pay"))
        room = Room(model, [pay], shift_seconds=0.2)
        await room.admit()
        await room.shifts.work()
        assert (await room.status(), room.bell.is_set) == ("queued", True)
        while room.bell.is_set:
            await room.shifts.work()
        assert (await room.status(), paid) == ("success", [1])

    anyio.run(main)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DROVER_MAX_BODY_BYTES", "4MB"),
        ("DROVER_QUOTAS__CONVERSATION", "0"),
        ("DROVER_RESTORED_AT", str(int(time.time() * 1000))),
    ],
    ids=["a unit", "zero", "milliseconds"],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(ConfigError, match=name):
        Settings.read({name: value})


def test_every_setting_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "cloudflare.md").read_text("utf-8")
    assert re.findall(r"^\| `(DROVER_\w+)` \|", page, re.M) == list(VARIABLES)
