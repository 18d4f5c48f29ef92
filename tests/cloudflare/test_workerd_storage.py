"""An object's storage, from inside workerd."""

import contextlib
import uuid
from pathlib import Path

import pytest
from fault_sweep import LONG_SCENARIOS, SCENARIOS
from probes import ask

from drover.testing.conformance import CASES

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def server(workerd):
    with contextlib.chdir(HERE.parent / "durable"):  # Where the bundler finds `fault_sweep`.
        return workerd(f"{HERE}/storage_probes.py:PROBES", program="probes:Program")


@pytest.fixture
def name():
    return uuid.uuid4().hex


@pytest.fixture
def probe(server, name):
    """Calls a probe in this test's own object."""
    return lambda probe, /, **arguments: ask(server, f"/{name}/{probe}", **arguments)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_conformance(probe, case):
    assert probe("conform", case=CASES.index(case)) == case.__name__


@pytest.mark.parametrize("scenario", SCENARIOS | LONG_SCENARIOS)
def test_faults_recover_to_the_same_result(probe, scenario, record_property):
    record_property(
        "points", points := probe("sweep", name=scenario, reach=int(scenario in SCENARIOS))
    )
    assert points >= 8


def test_an_entry_larger_than_a_row_is_stored_and_erased(probe):
    assert probe("large_run") == [True, []]


def test_pieces_last_as_long_as_their_row_refers_to_them(probe):
    assert probe("pieces") == [3, 2, 2, 1, 0]


def test_long_tokens_odd_text_and_long_lists_are_exact(probe):
    assert probe("values") == [["\ufeffa\0b\U0001f600", 2**62 + 1, 0.5, None]]


def test_a_failed_write_is_undone_and_costs_its_neighbours_nothing(probe):
    assert probe("one_of_three_fails") == [["StorageError", "NoneType", "NoneType"], [[1], [2]]]


def test_a_cancelled_writer_still_learns_the_outcome(probe):
    assert probe("cancelled_write") == [[7]]


def test_a_confirmed_write_survives_an_abort_and_a_kill(server, name, probe):
    assert server.http.get(f"/{name}/write_and_abort").status_code == 500
    assert probe("keys") == [[7]]
    server.restart()
    assert probe("keys") == [[7]]


def test_reading_makes_no_tables(probe):
    assert (probe("keys"), probe("tables")) == ([], 0)


def test_another_format_is_refused(probe):
    assert "format version 999" in probe("newer_format")
