"""A stored run as the ledger sees it: an obligation, and the right to work on it."""

import os
from dataclasses import field
from typing import Literal

from drover_effect.domain.frozen import frozen
from drover_effect.domain.log import RunStatus

Intent = Literal["abort", "pause"]


@frozen
class Submission:
    """Work to admit. One with a `payload` is for a scheduler; one without is its caller's.

    A subagent has a `parent_run_id`. It is left out of scans, except of its own conversation,
    and is deleted with its parent.
    """

    run_id: str
    conversation_id: str
    agent_id: str
    payload: bytes | None = None
    parent_run_id: str | None = None
    tenant: str | None = None
    principal: str | None = None


@frozen
class RunSummary:
    """A stored run. Times are seconds since the epoch, and `updated_at` is of the status.

    `tenant` and `principal` say who submitted it to a host.
    """

    run_id: str
    conversation_id: str
    agent_id: str
    status: RunStatus
    created_at: float
    updated_at: float
    parent_run_id: str | None
    tenant: str | None
    principal: str | None


@frozen
class Snapshot:
    """All that the ledger knows of a run, which is what recovery starts from.

    Attributes:
        sequence: The order of admission.
        is_scheduled: It was admitted for a scheduler, and is no caller's.
        owner: The principal who began its conversation.
        epoch: How many claims its conversation had seen when it was last claimed.
        first_position: The entry that holds its input. `None` until that is in the log.
        last_position: Its last entry so far.
        restored_in: The generation of the last restore that found it unsettled, or 0.
    """

    run: RunSummary
    sequence: int
    is_scheduled: bool
    owner: str | None
    intent: Intent | None
    epoch: int
    first_position: int | None
    last_position: int | None
    restored_in: int


def new_token() -> int:
    return int.from_bytes(os.urandom(8)) >> 2


@frozen
class Claim:
    """One attempt's right to write. A later claim opens a new epoch, and voids this one's token.

    The claimant mints the token, so it can release a claim whose confirmation was lost. `lease`
    is in seconds; without one the claim lasts while its process does, where storage can tell.
    """

    run_id: str
    conversation_id: str
    lease: float | None = None
    token: int = field(default_factory=new_token, repr=False)
