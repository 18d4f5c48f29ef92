"""The storage ports, as one value."""

from drover_effect.domain.errors import NotFoundError
from drover_effect.domain.frozen import frozen
from drover_effect.domain.names import is_id
from drover_effect.domain.submissions import Snapshot
from drover_effect.ports.ledger import SubmissionLedger
from drover_effect.ports.states import StateStore
from drover_effect.ports.store import ConversationStore
from drover_effect.ports.wake import WakeScheduler


@frozen
class StoragePorts:
    """`lease` is the seconds that a claim lasts unrenewed, where no OS lock tells of a death."""

    store: ConversationStore
    ledger: SubmissionLedger
    wake: WakeScheduler
    states: StateStore
    lease: float | None = None

    async def find(self, run_id: str) -> Snapshot:
        snapshot = await self.ledger.snapshot(run_id) if is_id(run_id) else None
        if snapshot is None:
            raise self.missing(run_id)
        return snapshot

    @staticmethod
    def missing(run_id: str) -> NotFoundError:
        return NotFoundError(f"There is no run {run_id!r:.100} in this storage.")
