"""Reading a log back: every entry is checked against the one before, then folded."""

from collections.abc import Iterator

from drover_effect.domain.errors import StorageError
from drover_effect.domain.log import Entry, Tail
from drover_effect.domain.records import Record
from drover_effect.domain.submissions import Snapshot
from drover_effect.domain.validation import Invalid
from drover_effect.durable.codec import decode
from drover_effect.ports.store import ConversationStore

PAGE = 256


class Replay:
    """A place in one conversation's log, which only moves forward."""

    def __init__(self, store: ConversationStore, conversation_id: str, tail: Tail) -> None:
        self.tail = tail
        self._store = store
        self._conversation_id = conversation_id

    @classmethod
    async def of_run(cls, store: ConversationStore, snapshot: Snapshot) -> "Replay":
        """From just before the first entry of a run that has one."""
        assert snapshot.first_position
        replay = cls(store, snapshot.run.conversation_id, Tail())
        if snapshot.first_position > 1:
            replay.tail = Tail(snapshot.first_position - 2)
            replay.tail = (await replay.page(snapshot.first_position - 1))[0].tail
        return replay

    async def page(self, until: int) -> list[Entry]:
        """The next entries up to the position `until`, which the log is known to reach."""
        wanted = min(PAGE, until - self.tail.position)
        if wanted <= 0:
            return []
        entries = await self._store.read(self._conversation_id, self.tail.position, wanted)
        if not entries or entries[0].tail.position != self.tail.position + 1:
            raise self.damaged("is missing")
        return entries

    def take(self, entry: Entry) -> list[Record]:
        """Move past the next entry, and give its records."""
        if entry.tail.position != self.tail.position + 1:
            raise self.damaged("is missing")
        if not isinstance(entry.body, bytes) or entry.tail != self.tail.then(entry.body):
            raise self.damaged("does not match its digest")
        try:
            records = decode(entry.body)
        except Invalid as reason:
            raise self.damaged(f"cannot be read ({reason})") from None
        self.tail = entry.tail
        return records

    def records(self, entries: list[Entry]) -> Iterator[Record]:
        return (record for entry in entries for record in self.take(entry))

    def damaged(self, problem: str) -> StorageError:
        return StorageError(
            f"The log of conversation {self._conversation_id!r} is damaged: entry "
            f"{self.tail.position + 1} {problem}. Nothing was changed. Restore it from a backup."
        )
