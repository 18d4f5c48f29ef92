"""The port that owns obligations: which runs must still settle, and who works on them."""

from collections.abc import Sequence
from typing import Protocol

from drover_effect.domain.actions import StoredAction
from drover_effect.domain.hosting import AdmissionQuotas, Assignment, Backlog, Deployment
from drover_effect.domain.log import Batch, RunStatus
from drover_effect.domain.submissions import Claim, Intent, Snapshot, Submission


class SubmissionLedger(Protocol):
    """The runs of a conversation take it in turn, in order of admission. Each settles once.

    A claim lapses with its lease or its process. A caller's run then counts as `paused`, and a
    scheduler's as `queued`.
    """

    async def admit(
        self,
        submission: Submission,
        quotas: AdmissionQuotas | None = None,
        *,
        owner_only: bool = False,
    ) -> Snapshot:
        """Queue work for a scheduler. It is ready once every earlier run there has settled.

        Admitting the same submission again gives the same run, whatever the quotas. Another one
        with its `run_id` is a `RunIdTakenError`. In the same transaction, a full quota is an
        `OverloadedError` and, with `owner_only`, another's conversation is a
        `ForeignConversationError`.
        """

    async def claim_next(self, limit: int, lease: float | None = None) -> list[Assignment]:
        """Claim the oldest ready runs. Never a caller's, and none during a safety stop."""

    async def recover(self) -> int:
        """Make ready again the schedulers' runs whose claims have lapsed. Gives their number."""

    async def tally(self, claim: Claim, attempts: int, progress: int) -> None:
        """Keep these figures for the run's next `Assignment`, if the claim is its last."""

    async def backlog(self) -> Backlog: ...

    async def start(self, submission: Submission, claim: Claim, batch: Batch) -> None:
        """Admit a caller's run, claim it and append its first batch, all or nothing.

        Raises `ConfigError` if the `run_id` is taken, and `ConversationBusyError` if the
        conversation has an unsettled run or `batch.after` is not its tail.
        """

    async def claim(self, claim: Claim, batch: Batch) -> None:
        """Claim a paused run and append a batch, all or nothing.

        Raises `ResumeError` unless it is paused and `batch.after` is the tail, so that of those
        who read the same log exactly one goes on.
        """

    async def renew(self, claims: Sequence[Claim]) -> list[Claim]:
        """Extend each lease by its length from now. Gives the claims that no longer hold."""

    async def release(self, claim: Claim) -> None:
        """Let a claim lapse now. Does nothing if it does not hold."""

    async def request(self, run_id: str, intent: Intent, by: str | None = None) -> None:
        """Ask a run's owner to stop. A request that changes anything joins the audit trail.

        An abort stays until the run settles, overrides a pause, and at once cancels a run that
        never began. A pause of a caller's run is for the present attempt only. That of a
        scheduler's stays until the run has paused.
        """

    async def intents(self) -> dict[str, Intent]:
        """What has been asked of running runs, by `run_id`."""

    async def snapshot(self, run_id: str) -> Snapshot | None: ...

    async def scan(
        self,
        statuses: Sequence[RunStatus] | None,
        *,
        conversation_id: str | None = None,
        tenant: str | None = None,
        principal: str | None = None,
        agent_id: str | None = None,
        before: int | None = None,
        limit: int,
    ) -> list[Snapshot]:
        """Up to `limit` runs with a `sequence` below `before`, newest first."""

    async def actions(
        self, run_id: str | None, tenant: str | None, before: int | None, limit: int
    ) -> list[StoredAction]:
        """Up to `limit` actions with a `sequence` below `before`, newest first. `None` is any."""

    async def deployment(self) -> Deployment: ...

    async def join(self, name: str | None) -> Deployment:
        """Name an unnamed deployment. One with another name is a `ConfigError`.

        After a later restore, what this object writes is a `StaleGenerationError`.
        """

    async def set_safety_stop(self, reason: str | None) -> None: ...

    async def lead(self) -> bool:
        """Become an active scheduler, unless the storage allows only one and has it."""

    async def resign(self) -> None:
        """Undo `lead`, as the death of the process would."""
