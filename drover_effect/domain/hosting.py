"""What the ledger keeps for a host: bounds on admission, the queue's state, the deployment."""

from drover_effect.domain.frozen import frozen
from drover_effect.domain.log import Tail
from drover_effect.domain.submissions import Claim, Snapshot


@frozen
class AdmissionQuotas:
    """How many submissions may be unsettled at once. Paused ones count.

    One with no tenant is the deployment's own, and counts only in `total` and `conversation`.
    """

    total: int = 1_000_000
    tenant: int = 100_000
    principal: int = 10_000
    conversation: int = 200


@frozen
class Assignment:
    """A run that a scheduler has claimed.

    Attributes:
        snapshot: The run just before this claim.
        tail: The end of its conversation's log.
        attempts: As last tallied. Admission counts the first, and a clean ending clears them.
        progress: As last tallied.
    """

    claim: Claim
    snapshot: Snapshot
    payload: bytes
    tail: Tail
    attempts: int
    progress: int


@frozen
class Backlog:
    """The work that schedulers owe. A time is `None` if there is no such run.

    Attributes:
        by_tenant: Unsettled submissions, for the 100 tenants that have most.
        ready_since: When the run that is next to be claimed became ready.
        owed_since: When the oldest unsettled submission was admitted.
    """

    unsettled: int
    by_tenant: dict[str, int]
    ready_since: float | None
    owed_since: float | None


@frozen
class Deployment:
    """What all hosts of one storage share.

    Attributes:
        generation: 0 until a restore, and then its time in milliseconds since the epoch.
        safety_stop: Why no run may be worked on, or `None`.
    """

    name: str | None
    generation: int
    safety_stop: str | None
