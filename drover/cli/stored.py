"""The few operations on a stored run in which a database and a host differ."""

from collections.abc import Mapping

from drover.cli.runners import user_name
from drover.client import Client, RunListing, RunView
from drover.concurrency import bridge
from drover.storage.storage import Storage
from drover_effect import Decision, RunSummary, StoredRun


def read_whole(runs: Storage | Client, run_id: str) -> StoredRun | RunView:
    return runs.get_run(run_id, messages=True) if isinstance(runs, Client) else runs.get_run(run_id)


def is_hosted(runs: Storage | Client, run_id: str) -> bool:
    """Whether a host carries the run on, and not its caller."""
    if isinstance(runs, Client):
        return runs.get_run(run_id).is_hosted
    return bridge.submit(runs.ports.find(run_id)).result().is_scheduled


def record(runs: Storage | Client, run_id: str, decisions: Mapping[str, Decision]) -> bool:
    """Says whether the run was queued again, as a host's is. A caller's waits for a resume."""
    if isinstance(runs, Client):
        return runs.decide(run_id, decisions, on_behalf_of=user_name()).requeued
    requeues = is_hosted(runs, run_id)
    (runs.requeue if requeues else runs.decide)(run_id, decisions, by=user_name())
    return requeues


def abort(runs: Storage | Client, run_id: str) -> RunSummary | RunListing:
    if isinstance(runs, Client):
        return runs.cancel_run(run_id)
    return runs.cancel_run(run_id, by=user_name())
