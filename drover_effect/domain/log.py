"""A conversation's log as storage sees it: opaque entries, each chained to the one before."""

import hashlib
from typing import Literal

from drover_effect.domain.actions import Action
from drover_effect.domain.frozen import frozen
from drover_effect.domain.results import Status

RunStatus = Literal["queued", "running"] | Status


@frozen
class Tail:
    """The end of a log. Positions count entries from 1, so `Tail()` is that of an empty one."""

    position: int = 0
    digest: bytes = b""

    def then(self, body: bytes) -> "Tail":
        """The tail once `body` is appended."""
        return Tail(self.position + 1, hashlib.sha256(self.digest + body).digest())


@frozen
class Entry:
    """One stored batch of records, and the log's tail just after it."""

    tail: Tail
    body: bytes


@frozen
class Batch:
    """An entry to append after `after`, and the status that its run then has.

    Any status but `running` ends the claim in the same transaction. Reserving a settlement and
    finalising it are thus one step, and the log and the ledger never disagree. `queued` hands
    the run back to the schedulers. `actions` join the audit trail in that transaction too.
    """

    after: Tail
    entry: Entry
    status: RunStatus
    actions: tuple[Action, ...] = ()

    @classmethod
    def of(
        cls, after: Tail, body: bytes, status: RunStatus = "running", *actions: Action
    ) -> "Batch":
        return cls(after, Entry(after.then(body), body), status, actions)
