"""Both adapters meet every duty of the ports, and the suite notices an adapter that does not."""

import dataclasses
import itertools
import re
import subprocess
import sys

import anyio
import pytest

from drover import MemoryStorage, StorageError
from drover.storage.sqlite.transactions import Direct
from drover.testing import conformance
from drover_effect import AdmissionQuotas, Submission

CASES = {case.__name__: case for case in conformance.CASES}
GROWING = r"TEMP|SCAN (?!(\d+ )?CONSTANT ROW|\d+-ROW VALUES|deployment|scopes)"  # All tiny.


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@pytest.mark.parametrize("name", [n for n in CASES if CASES[n] not in conformance.STATE_CASES])
def test_the_adapter_conforms(name, storage, backend):
    anyio.run(CASES[name], storage.ports, backend=backend)


class Altered:
    """A port with one method replaced by `fault(real_method, *arguments)`."""

    def __init__(self, port, method, fault):
        self._port = port
        setattr(self, method, lambda *a, **k: fault(getattr(port, method), *a, **k))

    def __getattr__(self, name):
        return getattr(self._port, name)


async def hide_refusal(real, *arguments):
    try:
        return await real(*arguments)
    except StorageError:
        return None


async def do_nothing(real, *arguments):
    return []


FAULTS = {
    "an_append_needs_the_claims_token": ("store.append", hide_refusal),
    "an_append_stores_its_entry_and_status_together": (
        "store.append",
        lambda real, claim, batch: real(claim, dataclasses.replace(batch, status="running")),
    ),
    "reads_come_in_pages": ("store.read", lambda real, c, after, limit: real(c, after, limit + 1)),
    "observers_wait_for_the_next_entry": ("store.observe", lambda real, *a: real(*a[:3], 0)),
    "a_released_claim_lapses_at_once": ("ledger.release", do_nothing),
    "renewal_gives_the_claims_that_no_longer_hold": ("ledger.renew", do_nothing),
    "an_abort_overrides_a_pause": ("ledger.request", lambda real, run, _: real(run, "pause")),
    "each_quota_bounds_its_own_scope": ("ledger.admit", lambda real, work, *_, **__: real(work)),
    "a_tally_reaches_the_next_assignment": ("ledger.tally", do_nothing),
    "a_safety_stop_holds_back_claims_and_loses_nothing": ("ledger.set_safety_stop", do_nothing),
    "of_racing_swaps_of_a_state_exactly_one_stands": ("states.swap", do_nothing),
    "deleting_a_conversation_removes_its_state": ("store.delete", do_nothing),
    "scans_page_newest_first": ("ledger.scan", lambda real, s, **k: real(s, limit=k["limit"])),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_faulty_adapter_fails_the_case_for_that_duty(name):
    ports, (where, fault) = MemoryStorage().ports, FAULTS[name]
    port, method = where.split(".")
    faulty = dataclasses.replace(ports, **{port: Altered(getattr(ports, port), method, fault)})
    with pytest.raises(AssertionError, match="expected"):
        anyio.run(CASES[name], faulty)


def test_only_one_scheduler_leads_at_a_time(storage):
    ledger = storage.ports.ledger
    assert [anyio.run(ledger.lead), anyio.run(ledger.lead)] == [True, False]
    anyio.run(ledger.resign)


def test_the_suite_loads_lazily_and_checks_without_pytest_threads_or_assert():
    program = """
import sys, threading, anyio, drover.testing
print("drover.testing.conformance" in sys.modules)
from drover.testing import conformance
ports = drover.MemoryStorage().ports
case = conformance.store.appends_move_the_tail
anyio.run(case, ports)
print("pytest" in sys.modules, threading.active_count())
anyio.run(conformance.store.an_unknown_conversation_is_empty, ports)
"""
    done = subprocess.run([sys.executable, "-O", "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["False", "False", "1"]
    assert "AssertionError: its entries: expected []" in done.stderr
    assert len(CASES) == len(conformance.CASES) > 60


def test_no_statement_walks_more_rows_as_the_tables_grow():
    for case in conformance.CASES:
        ports, statements = MemoryStorage().ports, set()
        db = ports.store._database._db
        db.set_trace_callback(statements.add)
        anyio.run(case, ports)
        db.set_trace_callback(None)
        for statement in statements:
            plan = str(db.execute(f"EXPLAIN QUERY PLAN {statement}").fetchall())
            growing = "SCAN r\\b" if "passes" in statement else GROWING  # Each pass has a limit.
            assert not re.search(growing, plan), (statement, plan)
            if "conversation = (" in statement:
                assert "runs_by_status" not in plan, (statement, plan)


@pytest.mark.parametrize("statuses", [("success", "error"), ("error", "success")])
def test_a_listing_has_a_run_whose_status_keeps_changing(statuses, monkeypatch):
    storage, turns, run = MemoryStorage(), itertools.cycle(statuses), Direct.all
    anyio.run(storage.ports.ledger.admit, Submission("r", "c", "a", b""))

    async def after_a_change(sql, statement, *parameters):
        await run(sql, "UPDATE runs SET status = ?", next(turns))
        return await run(sql, statement, *parameters)

    monkeypatch.setattr(Direct, "all", after_a_change)
    assert [run.run_id for run in storage.list_runs(["success", "error"]).runs] == ["r"]


def test_a_schedulers_work_takes_as_many_steps_however_long_the_queue():
    async def steps_with(queued):
        ledger, steps = MemoryStorage().ports.ledger, []
        for n in range(queued):
            await ledger.admit(Submission(f"r{n}", f"c{n // 2}", "a", b"", None, f"t{n}", "p"))
        ledger._database._db.set_progress_handler(lambda: steps.append(1), 1)
        work = Submission("run", "c0", "a", b"", None, "t0", "p")
        await ledger.admit(work, AdmissionQuotas(), owner_only=True)
        await ledger.claim_next(10)
        await ledger.recover()
        await ledger.backlog()
        await ledger.scan(["queued", "paused"], limit=10)
        await ledger.scan(None, agent_id="a", limit=10)
        return len(steps)

    assert anyio.run(steps_with, 1500) == pytest.approx(anyio.run(steps_with, 150), rel=0.02)
