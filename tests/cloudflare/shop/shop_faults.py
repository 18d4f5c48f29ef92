"""Faults inside workerd, made by wrapping the ports. A conversation's name says which it gets.

A name is `ID` or `ID,ACTION,POINT`, and a point is such as `append-3-before`. What happens is
noted in workerd's log, which a test can read without waking any object.
"""

import json
from collections import Counter
from dataclasses import replace

import anyio

from drover import Storage
from drover.cloudflare import Alarm
from drover.cloudflare.adapters import ObjectAlarm
from drover.cloudflare.platform.interop import abort
from drover.cloudflare.platform.storage import ObjectDatabase
from drover.storage.sql import sql_ports
from drover.storage.sql.owners import LocalOwners

WRITES = ("admit", "claim", "append", "start", "request", "tally", "release", "swap")
POLLS = ("claim_next", "recover")  # These write only if they find something.

passed = Counter()  # The interpreter outlives an abort, so a fault happens once.


def note(conversation, *what):
    print("NOTE", json.dumps([conversation, *what]), flush=True)


class Faults:
    def __init__(self, incarnation):
        self.name, self.state = incarnation.conversation_id, incarnation.state
        _, self.action, self.at = [*self.name.split(","), None, None][:3]
        self.is_starting_a_call = False

    async def point(self, operation, side):
        passed[self.name, operation, side] += 1
        count = passed[self.name, operation, side]
        note(self.name, "point", f"{operation}-{count}-{side}")
        if self.at == f"{operation}-{count}-{side}" or (self.at == operation and count <= 3):
            note(self.name, "fault")
            if self.action == "abort":
                await abort(self.state, "Injected.")
            raise RuntimeError("Injected.")

    def bindings(self):
        ports = sql_ports(ObjectDatabase(_SlowToConfirm(self)), LocalOwners())
        names = ("store", "ledger", "states")
        wrapped = {name: _Port(getattr(ports, name), self) for name in names}
        return {Storage: Storage(replace(ports, **wrapped)), Alarm: _Alarm(self)}


class _Port:
    def __init__(self, port, faults):
        self._port, self._faults = port, faults

    def __getattr__(self, name):
        method, faults = getattr(self._port, name), self._faults

        async def write(*args, **kwargs):
            if name in WRITES:
                await faults.point(name, "before")
                note(faults.name, "writing")  # It may land, though an abort cuts off its caller.
                faults.is_starting_a_call = (
                    name == "append" and b"call_started" in args[-1].entry.body
                )
            result = await method(*args, **kwargs)
            if name in WRITES or result:
                note(faults.name, "stored", name)
                await faults.point(name, "after")
            return result

        return write if name in WRITES + POLLS else method


class _SlowToConfirm:
    """The object's storage. A call's start is written, and its confirmation is held up."""

    def __init__(self, faults):
        storage = faults.state.storage
        self._faults, self.sql = faults, storage.sql
        self.transactionSync = storage.transactionSync.bind(storage)

    async def sync(self):
        faults = self._faults
        if faults.is_starting_a_call and (faults.at or "").startswith("confirm"):
            await anyio.sleep(0.3)
            await faults.point("confirm", "before")
        await faults.state.storage.sync()


class _Alarm:
    def __init__(self, faults):
        self._faults, self._real = faults, ObjectAlarm(faults.state.storage)

    async def set(self, at):
        await self._faults.point("set", "before")
        await self._real.set(at)
        await self._faults.point("set", "after")

    async def clear(self):
        await self._faults.point("clear", "before")
        await self._real.clear()
        note(self._faults.name, "idle")
        await self._faults.point("clear", "after")
