"""The port that owns each conversation's log."""

from typing import Protocol

from drover_effect.domain.log import Batch, Entry, Tail
from drover_effect.domain.submissions import Claim


class ConversationStore(Protocol):
    """A conversation comes into being with its first submission, and its log only grows.

    Like the other storage ports, it may be called from any thread and any event loop. A failure
    is a `StorageError`. A write that returns is confirmed: it survives a crash.
    """

    async def append(self, claim: Claim, batch: Batch) -> None:
        """Store the entry and the run's status, both or neither.

        Repeating a stored batch does nothing. Otherwise this fails unless the claim still holds
        and `batch.after` is the tail. Cancelling the caller does not cancel the write.
        """

    async def read(self, conversation_id: str, after: int, limit: int) -> list[Entry]:
        """Up to `limit` entries past the position `after`, in order."""

    async def observe(
        self, conversation_id: str, after: int, limit: int, timeout: float
    ) -> list[Entry]:
        """Like `read`, but wait up to `timeout` seconds for an entry, from any process."""

    async def tail(self, conversation_id: str) -> Tail | None:
        """The end of the log, or `None` if there is no such conversation."""

    async def export(self, conversation_id: str) -> list[Entry]:
        """The whole log, as it was at one moment."""

    async def save_checkpoint(self, conversation_id: str, checkpoint: Entry) -> None:
        """Keep a summary of the log up to `checkpoint.tail`, in place of an earlier one."""

    async def checkpoint(self, conversation_id: str) -> Entry | None:
        """The checkpoint, if one is kept and its tail is in the log. It may be dropped at will."""

    async def delete(self, conversation_id: str, even_if_paused: bool = False) -> bool:
        """Remove the conversation with its runs and their subagents, and say whether there was one.

        Raises `ConversationBusyError` while a run is queued, running or, by default, paused.
        """

    async def expire(self, before: float) -> int:
        """Delete each conversation that a principal began, and whose runs had all settled by then.

        Gives their number.
        """
