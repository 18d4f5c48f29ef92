"""Finding out whether a transaction committed, when its connection was lost at that moment.

Each transaction stores a receipt. `pg_xact_status` cannot be trusted with this: after a crash, the
id of a transaction that never reached the disk is given to another.
"""

import time
import uuid

from drover.storage.postgres.link import Link

TABLE = """CREATE TABLE receipts (
    id UUID PRIMARY KEY,
    committed BOOLEAN NOT NULL,
    created_at TIMESTAMPTZ NOT NULL DEFAULT now())"""

_SWEEP_SECONDS = 3600
_SWEEP = """DELETE FROM receipts WHERE id IN (
    SELECT id FROM receipts WHERE created_at < now() - interval '7 days' FOR UPDATE SKIP LOCKED)"""


class Receipts:
    """Those of one process. Each is deleted by a later transaction, or swept after a death."""

    def __init__(self) -> None:
        self._spent: list[uuid.UUID] = []
        self._sweep_at = 0.0

    def issue(self, link: Link) -> tuple[uuid.UUID, list[str]]:
        """A new one, and the statements that must go in its transaction."""
        receipt = uuid.uuid4()
        statements = [link.bind("INSERT INTO receipts VALUES (?, TRUE)", receipt)]
        if self._spent:
            statements.append(link.bind("DELETE FROM receipts WHERE id = ANY(?)", self._spent))
            self._spent = []
        if time.monotonic() >= self._sweep_at:
            self._sweep_at = time.monotonic() + _SWEEP_SECONDS
            statements.append(_SWEEP)
        return receipt, statements

    def spend(self, receipt: uuid.UUID) -> None:
        self._spent.append(receipt)


async def was_committed(link: Link, begin: list[str], receipt: uuid.UUID) -> bool:
    """The answer is final: the insert waits for that transaction, or else makes it fail."""
    *_, [(committed,)], _ = await link.exchange(
        *begin,
        link.bind("INSERT INTO receipts VALUES (?, FALSE) ON CONFLICT DO NOTHING", receipt),
        link.bind("SELECT committed FROM receipts WHERE id = ?", receipt),
        "COMMIT",
    )
    return bool(committed)
