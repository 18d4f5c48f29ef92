"""What each release stored still opens, reads the same, and resumes with no drift."""

import contextlib
import json
import shutil
import sqlite3
import subprocess
from pathlib import Path
from typing import get_args

import pytest
from postgres_servers import Cluster, program, query
from stored_shop import CLERK, LEAD, NOTES, Till, hosted, options, reading

from drover import Approve, Completed, PostgresStorage, SqliteStorage, resume_agent, run_agent
from drover.storage.postgres import origin
from drover_effect.domain.records import Record

RELEASES = sorted(Path(__file__).with_name("stored").iterdir())
REFUNDED = "refunded 9.50 of A17"


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def database(request):
    return request.param


@pytest.fixture(scope="module")
def own_cluster():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def storage(release, database, request, tmp_path):
    if database == "sqlite":
        storage = SqliteStorage(shutil.copy(release / "runs.sqlite", tmp_path))
    else:
        url = request.getfixturevalue("own_cluster").new_database()
        load = [program("pg_restore"), "--no-owner", f"--dbname={url}", release / "runs.dump"]
        subprocess.run(load, check=True)
        # It stands for a database that stayed in place, and not for a restore, which is drift.
        query(url, f"SET search_path = drover; DELETE FROM origin; {origin.RECORD}")
        storage = PostgresStorage(url)
    with storage:
        yield storage
        assert storage.verify().problems == []


def resume(storage, spec, run_id, till, decision=None):
    pending = storage.get_run(run_id).pending if decision else []
    decisions = {item.call_id: decision for item in pending}
    return resume_agent(spec, run_id, decisions=decisions, **options(storage, till)).result.wait()


def test_runs_and_cursors_read_as_they_did(storage, release, database):
    assert reading(storage) == json.loads((release / f"{database}.json").read_text())
    typed = storage.get_run("typed")
    assert (typed.input, typed.meta) == ("Grüße\0", {"ticket": 7})
    assert typed.messages[0].media[0].url.endswith("kettle.png")
    assert NOTES.of(storage, "programs").get() == ["once"]


@pytest.mark.parametrize(("spec", "run_id"), [(CLERK, "paused"), (LEAD, "paused-below")])
def test_a_paused_run_goes_on_once_approved(storage, spec, run_id):
    assert resume(storage, spec, run_id, Till(), Approve()).unwrap() == REFUNDED


def test_a_payment_that_was_cut_is_not_made_again(storage):
    till = Till()
    [pending] = resume(storage, CLERK, "crashed-paying", till).pending
    assert pending.kind == "unknown_outcome"
    assert resume(storage, CLERK, "crashed-paying", till, Completed("seen")).unwrap() == "seen"
    assert till.effects == []


@pytest.mark.parametrize(("spec", "run_id"), [(CLERK, "crashed-shipping"), (LEAD, "crashed-below")])
def test_an_idempotent_call_that_was_cut_runs_again_with_its_key(storage, spec, run_id):
    [key] = NOTES.of(storage, run_id).get()
    assert resume(storage, spec, run_id, Till()).unwrap() == "shipped"
    assert NOTES.of(storage, run_id).get() == [key, key]


def test_a_conversation_goes_on_from_its_checkpoint(storage):
    handle = run_agent(CLERK, "34", conversation_id="chat", **options(storage, Till()))
    said = [message.content for message in handle.result.wait().messages if message.role == "user"]
    assert said == [str(n) for n in range(35)]


def test_a_host_settles_what_its_predecessor_accepted(storage):
    before = reading(storage)
    with hosted(storage, till := Till()) as client:

        def submit_again(conversation, input):
            run = client.submit("clerk", input, conversation_id=conversation, idempotency_key=input)
            assert run.run_id in before
            return run.result.wait()

        assert submit_again("settled", "refund").unwrap() == REFUNDED
        assert submit_again("line", "ship").unwrap() == "shipped"
        assert submit_again("line", "next").unwrap() == "next"
        held = submit_again("held", "refund")
        resumed = client.resume(held.run_id, {held.pending[0].call_id: Approve()})
        assert resumed.result.wait().unwrap() == REFUNDED
    assert till.effects == ["shipped"]


def test_the_files_hold_every_kind_of_record_and_a_checkpoint():
    kinds = set()
    for release in RELEASES:
        address = f"{(release / 'runs.sqlite').as_uri()}?immutable=1"
        with contextlib.closing(sqlite3.connect(address, uri=True)) as db:
            assert db.execute("SELECT * FROM checkpoints").fetchall()
            for (body,) in db.execute("SELECT body FROM entries"):
                kinds |= {record["kind"] for record in json.loads(body)}
    assert kinds == {record.__dataclass_fields__["kind"].default for record in get_args(Record)}
