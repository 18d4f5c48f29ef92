"""The duties of a `StateStore`, mostly as a `State` and its clients meet them."""

import json
from dataclasses import replace
from typing import Any

from drover.state import Peer, State
from drover.state.room import Room
from drover.storage.storage import Storage
from drover.testing.conformance.attempts import claimed, snapshot_of, submitted
from drover.testing.conformance.checks import FOREVER, expect, refused, together
from drover_effect import (
    ForeignConversationError,
    InputValidationError,
    StorageError,
    StoragePorts,
    StoredState,
)


def _opened(
    ports: StoragePorts,
    type: Any = int,
    initial: Any = 7,
    *,
    id: str = "c",
    owner: str | None = None,
    **hooks: Any,
) -> State[Any]:
    """It shares no cache with any other, so it is what a new process would have."""
    return State(type, initial=initial, **hooks).of(Storage(ports), id, owner=owner)


class _Client:
    """A socket that keeps each state, and the text of each error, that it is sent."""

    def __init__(self) -> None:
        self.got: list[object] = []
        self.peer = Peer(
            tenant=None, principal="ann", conversation_id="c", socket=self, reaches=lambda _: True
        )

    def send(self, frame: str) -> None:
        self.got += [value for key, value in json.loads(frame).items() if key in ("state", "error")]

    def close(self, code: int, reason: str) -> None:
        self.got.append(reason)


async def a_state_is_stored_and_read(ports: StoragePorts) -> None:
    state, value = _opened(ports, dict[str, list[str]], {}), {"é\0": ["\N{SHEEP}", "'\"?"]}
    await state.aio.set(value)
    expect("the value", await state.aio.get(), value)
    expect("what is stored", json.loads((await ports.states.read("c")).body or b""), value)
    expect("another conversation's", await ports.states.read("other"), StoredState())


async def a_state_is_seeded_once_by_its_first_read(ports: StoragePorts) -> None:
    _opened(ports)
    expect("before any read", await ports.states.read("c"), StoredState())
    found = await together(*(_opened(ports, initial=n).aio.get() for n in range(5)))
    seed = await ports.states.read("c")
    expect("what racing readers got", found, [json.loads(seed.body or b"null")] * 5)
    expect("with another initial value", await _opened(ports, initial=99).aio.get(), found[0])
    expect("its version, and whether it began anything", (seed.version, seed.is_taken), (0, False))


async def a_falsy_state_is_a_value(ports: StoragePorts) -> None:
    falsy: tuple[object, ...] = (None, False, 0, "", [], {})
    for value in falsy:
        await _opened(ports, Any).aio.set(value)
        expect("the value", repr(await _opened(ports, Any).aio.get()), repr(value))


async def a_state_is_rehydrated_and_never_stale(ports: StoragePorts) -> None:
    first, second = _opened(ports), _opened(ports)
    await first.aio.set(1)
    expect("in a new process", await second.aio.get(), 1)
    await second.aio.set(2)
    expect("in the one that had cached it", await first.aio.get(), 2)


async def a_rejected_state_is_neither_stored_nor_announced(ports: StoragePorts) -> None:
    def validate(value: int, source: object) -> None:
        if value < 0:
            raise InputValidationError("It is negative.")

    heard: list[object] = []
    state = _opened(ports, validate=validate, on_change=lambda *change: heard.append(change))
    await state.aio.set(1, "first")
    before = await ports.states.read("c")
    state.subscribe(lambda *change: heard.append(change))
    await refused("what validate refuses", InputValidationError, state.aio.set(-1))
    await refused("an update to that", InputValidationError, state.aio.update(lambda n: -n))
    await refused("another type", InputValidationError, state.aio.set("many"))
    expect("what is stored", await ports.states.read("c"), before)
    expect("what was announced", heard, [(1, "first")])


async def a_state_goes_to_every_client_but_its_source(ports: StoragePorts) -> None:
    sources: list[object] = []
    state = _opened(ports, on_change=lambda _, source: sources.append(source))
    room, writer, reader = Room(state.definition, ports.states, "c"), _Client(), _Client()
    state.definition.watch(ports.states, room.show)
    await room.join(writer.peer)
    await room.join(reader.peer)
    await state.aio.set(1)
    await room.receive(writer.peer, '{"type": "cf_agent_state", "state": 2}', may_write=True)
    await room.receive(reader.peer, '{"type": "cf_agent_state", "state": 3}', may_write=False)
    await room.refresh()
    expect("what the writer got", writer.got, [7, 1])
    expect("what the reader got", reader.got, [7, 1, 2, "Connection is readonly", 2])
    expect("the sources", sources, ["server", writer.peer])


async def an_unreadable_state_is_reported_and_kept(ports: StoragePorts) -> None:
    for id, body in {"damaged": b'\xff{"cut', "empty": b"", "other type": b'"text"'}.items():
        row = StoredState("stamp", 1, body, is_taken=True)
        await ports.states.swap(id, StoredState(), row)
        state = _opened(ports, id=id).aio
        await refused("reading it", StorageError, state.get())
        await refused("setting it", StorageError, state.set(1))
        await refused("updating it", StorageError, state.update(lambda n: n + 1))
        expect("the row", await ports.states.read(id), row)


async def racing_updates_of_a_state_lose_nothing_and_are_heard_in_order(
    ports: StoragePorts,
) -> None:
    heard: list[int] = []
    here, elsewhere = _opened(ports, initial=0), _opened(ports, initial=0)
    here.subscribe(lambda value, _: heard.append(value))
    made = await together(*(state.aio.update(lambda n: n + 1) for state in [here, elsewhere] * 8))
    expect("what the updates made", set(made), set(range(1, 17)))
    expect("the value", await here.aio.get(), 16)
    expect("what was announced", heard, sorted(made[::2]))


async def of_racing_swaps_of_a_state_exactly_one_stands(ports: StoragePorts) -> None:
    for version in (1, 2):  # With no row, and with one.
        old = await ports.states.read("c")
        rivals = [StoredState(f"{version}.{n}", version, b"%d" % n, True) for n in range(6)]
        won = await together(*(ports.states.swap("c", old, new) for new in rivals))
        expect("winners and losers", (won.count(True), won.count(False)), (1, 5))
        expect("what is stored", await ports.states.read("c"), rivals[won.index(True)])


async def a_change_of_state_begins_a_conversation_for_its_owner(ports: StoragePorts) -> None:
    await _opened(ports, owner="ann").aio.set(1)
    await _opened(ports, owner="bob").aio.set(2)
    expect("the owner", (await ports.states.read("c")).owner, "ann")
    foreign = submitted(ports, by="acme/bob", owner_only=True)
    await refused("another's submission", ForeignConversationError, foreign)
    await submitted(ports, by="acme/ann", owner_only=True)


async def a_swap_of_state_fails_once_another_has_begun_the_conversation(
    ports: StoragePorts,
) -> None:
    unused = await ports.states.read("c")
    await submitted(ports, by="acme/ann")
    late = StoredState("stamp", 1, b"1", True, "bob")
    expect("the swap", await ports.states.swap("c", unused, late), False)
    expect("the state", await ports.states.read("c"), replace(unused, is_taken=True, owner="ann"))


async def stamps_name_each_state_that_there_is(ports: StoragePorts) -> None:
    wanted = {id: f"stamp {id}" for id in ("0", "100", "249")}
    for id, stamp in wanted.items():
        await ports.states.swap(id, StoredState(), StoredState(stamp, 0, b"1"))
    expect("the stamps", await ports.states.stamps([str(n) for n in range(250)]), wanted)
    expect("those of none", await ports.states.stamps([]), {})


async def deleting_a_conversation_removes_its_state(ports: StoragePorts) -> None:
    state, seeded, kept = (_opened(ports, id=id).aio for id in ("c", "seeded", "kept"))
    await together(state.set(1), seeded.get(), kept.set(2))
    for id in ("c", "seeded"):
        expect("whether there was one", await ports.store.delete(id), True)
        expect("what is left", await ports.states.read(id), StoredState())
    expect("in a process that had cached it", await state.get(), 7)
    expect("another conversation's", await kept.get(), 2)


async def expiry_removes_a_state_unless_it_has_changed_since(ports: StoragePorts) -> None:
    await submitted(ports)
    await (await claimed(ports)).append("success")
    settled = (await snapshot_of(ports)).run.updated_at
    await _opened(ports).aio.set(1)
    await _opened(ports, id="no run", owner="ann").aio.set(1)
    expect("too early", await ports.store.expire(settled - 1), 0)
    expect("the number deleted", await ports.store.expire(settled + FOREVER), 2)
    expect("what is left", await ports.states.stamps(["c", "no run"]), {})
