"""`State` as a script uses it: types, rules, listeners, threads, processes and backups."""

import contextlib
import datetime
import decimal
import enum
import math
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, Any

import anyio
import pytest
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, computed_field

from drover import ConfigError, InputValidationError, MemoryStorage, SqliteStorage, StorageError
from drover.state import State


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Point:
    x: int


class Card(BaseModel, extra="forbid"):
    due_on: datetime.date | None = Field(None, alias="dueOn")
    tags: list[str] = []
    _scratch: int = 0

    @computed_field
    def count(self) -> int:
        return len(self.tags)


class Longer(Card):
    note: str = ""


class Renamed(BaseModel):
    size: int = Field(0, serialization_alias="Size")


class Unbounded(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")
    size: float = 0


def opened(type, initial, **hooks):
    return State(type, initial=initial, **hooks).of(MemoryStorage(), "c")


def execute(storage, statement):
    with contextlib.closing(sqlite3.connect(storage.path)) as db, db:
        return db.execute(statement).fetchall()


@pytest.mark.parametrize(
    ("type", "value"),
    [
        (Card, Card(dueOn=datetime.date(2030, 1, 2), tags=["a"])),
        (Point, Point(1)),
        (Colour, Colour.RED),
        (dict[int, tuple[str, float]], {1: ("a", 0.1)}),
        (set[int], {8, 0, 16}),
        (decimal.Decimal, decimal.Decimal("0.10")),
        (datetime.datetime, datetime.datetime(2030, 1, 2, tzinfo=datetime.UTC)),
        (bytes, b"text"),
        (int, 10**30),
        (None, None),
        (Any, {"a": [1, None, "NaN"]}),
    ],
)
def test_a_value_comes_back_as_its_type(type, value):
    state = opened(type | None if type else None, None)
    state.set(value)
    assert (state.get(), state.get().__class__) == (value, value.__class__)


@pytest.mark.parametrize(
    ("type", "initial", "value", "reason"),
    [
        (int, 0, "many", "valid integer"),
        (str, "", "\ud800", ""),
        (str, "", "x" * 2**20, "1,048,578 bytes"),
        (bytes, b"", b"\xff", "utf-8"),
        (Any, 0, object(), "serialize"),
        (float, 0, math.nan, ""),
        (float | None, 0, math.inf, "would not read back"),
        (Unbounded, Unbounded(), Unbounded(size=math.inf), "infinite"),
        (dict[str, SecretStr], {}, {"key": SecretStr("hush")}, "key would not read back"),
        (dict, {}, {"a": [0, {1: "b"}]}, r"a\.1 would not read back"),
        (dict, {}, {"on": datetime.date(2030, 1, 2)}, "on would not read back"),
        (Renamed, Renamed(), Renamed(size=3), "size would not read back"),
        (Card, Card(), Longer(note="lost"), "would not read back"),
        (Card, Card(), Card.model_construct(tags=[1]), "tags"),
        (Annotated[str, AfterValidator(lambda s: s * 2)], "", "a", "would not read back"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_value_that_storing_would_alter_is_refused(type, initial, value, reason):
    state = opened(type, initial)
    with pytest.raises(InputValidationError, match=f"(?s)does not fit.*{reason}") as refusal:
        state.set(value)
    assert state.get() == initial and "hush" not in str(refusal.value)


def test_a_value_that_holds_itself_or_is_too_deep_is_refused():
    looped, deep = [], []
    looped.append(looped)
    for _ in range(220):
        deep = [deep]
    for value in (looped, deep):
        with pytest.raises(InputValidationError):
            opened(Any, 0).set(value)


def test_private_attributes_are_not_part_of_the_value():
    state, card = opened(Card, Card()), Card(tags=["a"])
    card._scratch = 1
    state.set(card)
    assert state.get() == Card(tags=["a"])


def test_nobody_holds_the_cached_value(storage):
    def scribble(value, source):
        value.append("scribble")

    initial, given = ["initial"], ["given"]
    state = State(list[str], initial=initial, validate=scribble, on_change=scribble).of(
        storage, "c"
    )
    state.subscribe(scribble)
    initial.clear()
    state.get().clear()
    assert state.get() == ["initial"]
    state.set(given)
    given.clear()
    state.update(lambda value: value).clear()
    assert state.get() == ["given"]


async def _async(*_):
    pass


MISTAKES = {
    "cannot validate": lambda: State(threading.Thread, initial=None),
    "initial is not a value": lambda: State(int, initial="many"),
    "validate must be a plain": lambda: State(int, initial=0, validate=_async),
    "on_change must be a function": lambda: State(int, initial=0, on_change=3),
    r"on_change must take \(value, source\)": lambda: State(int, initial=0, on_change=lambda v: v),
    "belongs to no conversation": lambda: State(int, initial=0).get(),
    "must be a Storage": lambda: State(int, initial=0).of("runs.db", "c"),
    "conversation_id": lambda: State(int, initial=0).of(MemoryStorage(), ""),
    "function must be a plain": lambda: opened(int, 0).update(_async),
    "update takes a function": lambda: opened(dict, {}).update({"a": 1}),
    "listener must be a plain": lambda: opened(int, 0).subscribe(_async),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(ConfigError, match=message):
        MISTAKES[message]()


def test_a_validate_that_answers_false_refuses():
    state = opened(int, 0, validate=lambda value, source: value >= 0)
    state.set(1)
    with pytest.raises(InputValidationError, match="validate refused"):
        state.set(-1)
    assert state.get() == 1


def test_a_change_is_validated_then_stored_then_announced(storage):
    steps = []

    def step(name):
        return lambda value, source, conversation_id: steps.append(
            (name, value, source, conversation_id, state.get())
        )

    state = State(int, initial=0, validate=step("validate"), on_change=step("hook")).of(
        storage, "c"
    )
    state.get()
    unsubscribe = state.subscribe(step("listener"))
    state.set(1, source="me")
    unsubscribe()
    assert state.update(lambda n: n + 1) == 2
    assert steps == [
        ("validate", 1, "me", "c", 0),
        ("listener", 1, "me", "c", 1),
        ("hook", 1, "me", "c", 1),
        ("validate", 2, "server", "c", 1),
        ("hook", 2, "server", "c", 2),
    ]


def test_a_failing_hook_or_listener_undoes_nothing(caplog):
    state = opened(int, 1, on_change=lambda value, _: 1 / value)
    state.subscribe(lambda value, _: 1 / value)
    state.set(0)
    assert state.get() == 0
    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError] * 2


def test_both_forms_work_on_any_loop_with_an_async_hook(storage, on_loop):
    heard = []

    async def on_change(value, source):
        await anyio.sleep(0)
        heard.append(value)

    state = State(int, initial=0, on_change=on_change).of(storage, "c")

    async def main():
        await state.aio.set(1)
        state.set(2)
        return await state.aio.update(lambda n: n + 1), state.get()

    assert on_loop(main) == (3, 3) and heard == [1, 2, 3]


def test_a_listener_may_write_and_is_still_told_in_order(storage):
    state, heard = State(int, initial=0).of(storage, "c"), []
    state.subscribe(lambda value, _: value < 3 and state.set(value + 1))
    state.subscribe(lambda value, _: heard.append(value))
    state.set(1)
    assert heard == [1, 2, 3]


@pytest.mark.timeout(20)
@pytest.mark.parametrize("where", ["update's function", "validate"])
def test_a_write_from_inside_a_write_is_an_error_and_not_an_endless_retry(where):
    def write_too(value, source=None):
        if source != "inner":
            state.set(5, "inner")
        return value

    state = opened(int, 0, validate=write_too if where == "validate" else None)
    with pytest.raises(ConfigError, match="must not change the state"):
        state.update(write_too if where != "validate" else abs)
    assert state.get() == 0


def test_threads_lose_no_update_and_are_heard_in_order(storage):
    counter, heard = State(int, initial=0), []
    counter.of(storage, "c").subscribe(lambda value, _: heard.append(value))
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: counter.of(storage, "c").update(lambda n: n + 1), range(60)))
    assert heard == list(range(1, 61))


def test_processes_lose_no_update(sqlite):
    program = """
import sys, drover, drover.state
state = drover.state.State(int, initial=0).of(drover.SqliteStorage(sys.argv[1]), "c")
print(state.get(), flush=True)
input()
for _ in range(60):
    state.update(lambda n: n + 1)
"""
    state = State(int, initial=0).of(sqlite, "c")
    command, pipe = [sys.executable, "-c", program, sqlite.path], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe) as child:
        child.stdout.readline()
        child.stdin.write(b"\n")
        child.stdin.flush()
        for _ in range(60):
            state.update(lambda n: n + 1)
    assert (child.returncode, state.get()) == (0, 120)


def test_a_row_of_a_newer_schema_is_refused_and_kept(sqlite):
    state = State(int, initial=0).of(sqlite, "c")
    state.set(1)
    execute(sqlite, "UPDATE states SET schema_version = 2")
    with pytest.raises(StorageError, match="schema version 2"):
        state.set(2)
    assert execute(sqlite, "SELECT body FROM states") == [(b"1",)]


def test_a_value_is_migrated_by_opening_it_with_a_type_that_it_fits(storage):
    State(int, initial=0).of(storage, "c").set(3)
    state = State(Point, initial=Point(0)).of(storage, "c")
    with pytest.raises(StorageError, match=r"'c' cannot be read .* It is kept"):
        state.get()
    State(Any, initial=None).of(storage, "c").update(lambda old: {"x": old})
    assert state.get() == Point(3)


def test_a_restore_takes_state_back_and_fences_earlier_hosts(sqlite, tmp_path):
    counter, backup = State(int, initial=0), tmp_path / "backup.db"
    counter.of(sqlite, "c", owner="ann").set(1)
    counter.of(sqlite, "seeded").get()
    sqlite.backup(backup)
    stale = counter.of(sqlite, "c")
    stale.set(2)
    anyio.run(sqlite.ports.ledger.join, None)
    for audit in (SqliteStorage(backup).verify(), sqlite.rebuild()):
        assert audit.problems == audit.mended == []
    with SqliteStorage(sqlite.path) as restored:
        restored.restore(backup)
    assert stale.get() == 1
    with pytest.raises(StorageError, match="restore"):
        stale.set(3)
    with SqliteStorage(sqlite.path) as restarted:
        assert counter.of(restarted, "c").update(lambda n: n + 10) == 11


def test_verify_reports_a_damaged_state(sqlite):
    for name in ("sound", "damaged", "edited"):
        State(int, initial=0).of(sqlite, name).set(1)
    execute(sqlite, "UPDATE states SET body = x'7bff' WHERE conversation_id = 'damaged'")
    execute(sqlite, "UPDATE states SET body = '5' WHERE conversation_id = 'edited'")
    for audit in (sqlite.verify(), sqlite.rebuild()):
        assert audit.problems == ["conversation 'damaged': its state is not JSON"]
    assert anyio.run(sqlite.ports.states.read, "edited").body == b"5"


@pytest.mark.parametrize("value", [None, 0, ["milk"]])
def test_an_export_holds_the_state(storage, value):
    State(Any, initial="seed").of(storage, "c").set(value)
    assert storage.export_conversation("c")["state"] == value
