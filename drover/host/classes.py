"""Which deployment class a storage can keep, and whether a host can work with it."""

from typing_extensions import get_protocol_members

from drover.host.settings import DeploymentClass
from drover.storage.storage import Storage
from drover_effect import ConfigError, ConversationStore, SubmissionLedger, WakeScheduler

_NEEDS: dict[DeploymentClass, str] = {
    "E": "storage in memory",
    "DN": "a SQLite file",
    "DP": "a database that machines share, with leases",
}


def class_of(storage: Storage) -> DeploymentClass:
    """A storage that has neither leases nor files is taken to promise nothing."""
    if storage.ports.lease is not None:
        return "DP"
    return "DN" if storage.files else "E"


def require_compatible(storage: Storage, declared: DeploymentClass | None) -> None:
    if declared not in (None, offered := class_of(storage)):
        assert declared
        raise ConfigError(
            f"deployment_class is {declared}, which is for {_NEEDS[declared]}, but this storage "
            f"gives class {offered}. Change one or the other."
        )
    ports = storage.ports
    for port, protocol in (
        (ports.store, ConversationStore),
        (ports.ledger, SubmissionLedger),
        (ports.wake, WakeScheduler),
    ):
        if missing := [name for name in get_protocol_members(protocol) if not hasattr(port, name)]:
            raise ConfigError(
                f"This storage's {protocol.__name__} lacks {', '.join(sorted(missing))}."
            )
