"""The few operations on a stored run in which a database and a host differ."""

import getpass
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, TypeAlias

from drover.api.shapes import RunListing, RunView
from drover.concurrency import bridge
from drover.storage.storage import Storage
from drover_effect import Decision, Event, RunSummary, StoredRun

if TYPE_CHECKING:
    from drover.client import Client  # It imports httpx, which a database does not need.

Runs: TypeAlias = "Storage | Client"


def read_whole(runs: Runs, run_id: str) -> StoredRun | RunView:
    if isinstance(runs, Storage):
        return runs.get_run(run_id)
    return runs.get_run(run_id, messages=True)


def events_of(runs: Runs, run: StoredRun | RunView) -> Iterable[Event]:
    """A host's stream lasts as long as the run, so one that is under way there gives none."""
    if isinstance(run, StoredRun):
        return [stored.event for stored in run.events]
    if isinstance(runs, Storage) or run.status in ("queued", "running"):
        return []
    return (event for event in runs.attach(run.run_id).events if event.run_id == run.run_id)


def is_hosted(storage: Storage, run_id: str) -> bool:
    """Whether a host carries the run on, and not its caller."""
    return bridge.submit(storage.ports.find(run_id)).result().is_scheduled


def record(runs: Runs, run_id: str, decisions: Mapping[str, Decision]) -> bool:
    """Says whether the run was queued again, as a host's is. A caller's waits for a resume."""
    if not isinstance(runs, Storage):
        return runs.decide(run_id, decisions, on_behalf_of=user_name()).requeued
    requeues = is_hosted(runs, run_id)
    (runs.requeue if requeues else runs.decide)(run_id, decisions, by=user_name())
    return requeues


def abort(runs: Runs, run_id: str) -> RunSummary | RunListing:
    if isinstance(runs, Storage):
        return runs.cancel_run(run_id, by=user_name())
    return runs.cancel_run(run_id)


def user_name() -> str:
    """Who decides, for the record."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run as a user with no name.
        return "terminal"
