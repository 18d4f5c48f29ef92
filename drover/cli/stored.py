"""The few operations on a stored run in which a database and a host differ."""

from collections.abc import Mapping

from drover.cli.runners import user_name
from drover.client import Client, RunView
from drover.concurrency import bridge
from drover.storage.storage import Storage
from drover_effect import Decision, StoredRun


def read_whole(runs: Storage | Client, run_id: str) -> StoredRun | RunView:
    return runs.get_run(run_id, messages=True) if isinstance(runs, Client) else runs.get_run(run_id)


def is_hosted(runs: Storage | Client, run_id: str) -> bool:
    """Whether a host carries the run on, and not its caller."""
    return isinstance(runs, Client) or bridge.submit(runs.ports.find(run_id)).result().is_scheduled


def record(runs: Storage | Client, run_id: str, decisions: Mapping[str, Decision]) -> None:
    """A host's run is queued again. A caller's waits for its next resume."""
    if isinstance(runs, Client):
        runs.resume(run_id, decisions, on_behalf_of=user_name())
    elif is_hosted(runs, run_id):
        runs.requeue(run_id, decisions, by=user_name())
    else:
        runs.decide(run_id, decisions, by=user_name())
