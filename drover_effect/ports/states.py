"""Where each conversation's state is kept."""

from collections.abc import Sequence
from typing import Protocol

from drover_effect.domain.frozen import frozen


@frozen
class StoredState:
    """A conversation's state at one moment. The default is that of an id which nobody has used.

    Attributes:
        stamp: Names this write and no other, across deletions and restores too.
        version: Counts changes. A seed is version 0.
        body: JSON, or `None` if nothing is stored.
        is_taken: Whether the conversation has begun, with a run or a change.
        owner: The principal who began it.
    """

    stamp: str | None = None
    version: int = 0
    body: bytes | None = None
    is_taken: bool = False
    owner: str | None = None


class StateStore(Protocol):
    """Deleting or expiring a conversation deletes its state."""

    async def read(self, conversation_id: str, known: StoredState | None = None) -> StoredState:
        """What is stored now. The body of `known` is not fetched again."""

    async def swap(self, conversation_id: str, old: StoredState, new: StoredState) -> bool:
        """Store `new`, unless the stamp or the ownership is no longer that of `old`.

        If `new.is_taken`, that also begins the conversation, as `new.owner`'s.
        """

    async def stamps(self, conversation_ids: Sequence[str]) -> dict[str, str]:
        """The stamp of each of these that has a state."""
