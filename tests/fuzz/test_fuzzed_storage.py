"""Damaged records, checkpoints and backups, and odd ids and cursors."""

import contextlib
import dataclasses
import json

import anyio
import pytest
from fuzzing import ODD_VALUES, altered, cases, damaged, garbled
from hypothesis import given
from hypothesis import strategies as st
from stored_agents import answer, gated, stepper

from drover import Approve, DroverError, MemoryStorage, StorageError, resume_agent
from drover.cloudflare.backups import back_up, restore
from drover.storage.memory import _MemoryDatabase
from drover.storage.sql import sql_ports
from drover.storage.sql.owners import LocalOwners
from drover.storage.storage import Storage
from drover_effect import Tail

pytestmark = pytest.mark.integration


def in_memory():
    """A storage, its database, and the connection below that."""
    database = _MemoryDatabase()
    return Storage(sql_ports(database, LocalOwners())), database, database._db


@pytest.fixture(scope="module")
def copy_of_history():
    """A long conversation with a checkpoint, whose last run waits for an approval."""
    storage, _, original = in_memory()
    answer(storage, stepper(40), conversation_id="c")
    answer(storage, gated(), conversation_id="c", run_id="r")

    def copy():
        storage, database, db = in_memory()
        original.backup(db)
        return storage, database, db

    yield copy
    storage.close()


def resumed(storage):
    decisions = {call.call_id: Approve() for call in storage.get_run("r").pending}
    return resume_agent(gated(), "r", storage=storage, decisions=decisions).result.wait(60)


@cases(40)
@given(data=st.data())
def test_records_that_fit_their_digests_but_not_the_format(copy_of_history, data):
    storage, _, db = copy_of_history()
    *_, before, last = db.execute("SELECT position, digest, body FROM entries ORDER BY position")
    body = data.draw(damaged(json.loads(last[2])))
    tail = Tail(*before[:2]).then(body)
    db.execute(
        "UPDATE entries SET body = ?, digest = ? WHERE position = ?", (body, tail.digest, last[0])
    )
    db.execute("UPDATE conversations SET digest = ?", (tail.digest,))
    try:
        assert storage.export_conversation("c")["records"]
    except StorageError as error:
        assert f"entry {last[0]} cannot be read" in str(error)


@cases(10)
@given(data=st.data())
def test_a_damaged_checkpoint_changes_nothing(copy_of_history, data):
    storage, _, db = copy_of_history()
    column = data.draw(st.sampled_from(["body", "digest", "position"]))
    [[value]] = db.execute(f"SELECT {column} FROM checkpoints")
    odd = st.sampled_from([0, -1, 64, 1.5, "x", b""])
    value = data.draw(odd if column == "position" else garbled(value) | odd)
    db.execute(f"UPDATE checkpoints SET {column} = ?", (value,))
    assert len(resumed(storage).messages) == 86


@cases(30)
@given(data=st.data())
def test_an_objects_backup_is_put_back_whole_or_not_at_all(data):
    storage, database, db = in_memory()
    answer(storage, gated(), conversation_id="c", run_id="r")
    backup, before = anyio.run(back_up, database, "c"), list(db.iterdump())
    name = data.draw(st.sampled_from(["conversations", "runs", "entries", "deployment"]))
    row = data.draw(altered(backup.tables[name][0]).filter(lambda row: isinstance(row, list)))
    edited = dataclasses.replace(backup, tables=backup.tables | {name: [row]}).sealed()
    try:
        anyio.run(restore, database, "c", edited)
    except DroverError:
        assert list(db.iterdump()) == before
    else:
        with contextlib.suppress(DroverError):
            assert storage.get_run("r").pending


USES = {
    "get_run": lambda storage, odd: storage.get_run(odd),
    "cancel_run": lambda storage, odd: storage.cancel_run(odd),
    "pause_run": lambda storage, odd: storage.pause_run(odd, by=odd),
    "requeue": lambda storage, odd: storage.requeue(odd),
    "decide": lambda storage, odd: storage.decide("r", {"call": odd}, by=odd),
    "follow": lambda storage, odd: list(storage.follow(odd)),
    "after": lambda storage, odd: list(storage.follow("r", odd)),
    "status": lambda storage, odd: storage.list_runs(odd),
    "cursor": lambda storage, odd: storage.list_runs(cursor=odd),
    "limit": lambda storage, odd: storage.list_runs(limit=odd),
    "tenant": lambda storage, odd: storage.list_runs(tenant=odd),
    "actions": lambda storage, odd: storage.list_actions(odd, cursor=odd),
    "export": lambda storage, odd: storage.export_conversation(odd),
    "delete": lambda storage, odd: storage.delete_conversation(odd),
}


@pytest.mark.parametrize("use", USES)
def test_an_odd_id_or_cursor_is_the_callers_mistake(use):
    answer(storage := MemoryStorage(), gated(), run_id="r")
    for odd in ODD_VALUES:
        try:
            USES[use](storage, odd)
        except DroverError as error:
            assert error.tag != "StorageError" and len(str(error)) < 1000
