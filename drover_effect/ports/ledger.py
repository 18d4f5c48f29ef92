"""The port that owns obligations: which runs must still settle, and who works on them."""

from collections.abc import Sequence
from typing import Protocol

from drover_effect.domain.log import Batch, RunStatus
from drover_effect.domain.submissions import Claim, Intent, Snapshot, Submission


class SubmissionLedger(Protocol):
    """The runs of a conversation take it in turn, in order of admission. Each settles once.

    A claim lapses with its lease or its process. A caller's run then counts as `paused`, and a
    scheduler's as `queued`.
    """

    async def admit(self, submission: Submission) -> Snapshot:
        """Queue work for a scheduler. It is ready once every earlier run there has settled.

        Admitting the same submission again gives the same run. Another one with its `run_id` is
        a `ConfigError`.
        """

    async def claim_next(self, lease: float | None = None) -> Claim | None:
        """Claim the oldest ready run that a scheduler may take. It is never a caller's."""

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

    async def request(self, run_id: str, intent: Intent) -> None:
        """Ask a run's owner to stop.

        An abort stays until the run settles, overrides a pause, and at once cancels a run that
        never began. A pause is for the present attempt only.
        """

    async def intents(self) -> dict[str, Intent]:
        """What has been asked of running runs, by `run_id`."""

    async def snapshot(self, run_id: str) -> Snapshot | None: ...

    async def scan(
        self,
        statuses: Sequence[RunStatus] | None,
        *,
        conversation_id: str | None = None,
        before: int | None = None,
        limit: int,
    ) -> list[Snapshot]:
        """Up to `limit` runs with a `sequence` below `before`, newest first."""
