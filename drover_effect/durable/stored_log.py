"""One attempt's hold on its stored run."""

import contextlib
from collections.abc import AsyncIterator, Iterator, Sequence

import anyio

from drover_effect.domain.actions import Action
from drover_effect.domain.errors import DroverError, StorageError
from drover_effect.domain.hosting import Assignment
from drover_effect.domain.log import Batch, RunStatus, Tail
from drover_effect.domain.records import CallDecided, Record, ResumeAsked, RunEnded
from drover_effect.domain.submissions import Claim, Submission
from drover_effect.durable.codec import encode
from drover_effect.durable.ports import StoragePorts


class StoredLog:
    """The `Log` of a stored run. Call `aim` once its log has been read, and `close` at the end.

    The first write takes the claim, and only if the log is still as it was read. So a run that
    is refused, or loses a race, has changed nothing.
    """

    def __init__(self, ports: StoragePorts) -> None:
        self.ports = ports
        self.has_written = False
        self.hands_back = False  # An attempt that is cut short queues its run again.
        self.claim: Claim | None = None  # Set while it may be held.
        self.actions: list[Action] = []  # For the next write, besides those that its records name.
        self._submission: Submission | None = None
        self._tail = Tail()
        self._is_new = False
        self._below: set[StoredLog] = set()

    @classmethod
    def assigned(cls, ports: StoragePorts, assignment: Assignment) -> "StoredLog":
        """For a scheduler, which has taken the claim already."""
        log = cls(ports)
        log.claim, log._tail = assignment.claim, assignment.tail
        return log

    @property
    def position(self) -> int:
        return self._tail.position

    @contextlib.asynccontextmanager
    async def subagent(self) -> AsyncIterator["StoredLog"]:
        """A log for a subagent, whose claim lasts no longer than this one's attempt."""
        self._below.add(log := StoredLog(self.ports))
        try:
            yield log
        finally:
            await log.close()
            self._below.discard(log)

    def claims(self) -> list[Claim]:
        """This attempt's and its subagents'. Safe from any thread."""
        return [claim for log in (self, *self._below.copy()) if (claim := log.claim)]

    def aim(self, submission: Submission, tail: Tail, *, is_new: bool) -> None:
        self._submission, self._tail, self._is_new = submission, tail, is_new

    async def write(self, records: Sequence[Record], *, stays_paused: bool = False) -> None:
        submission, ledger = self._submission, self.ports.ledger
        status = self._status_after(records[-1]) or ("paused" if stays_paused else "running")
        with storage_faults():
            batch = Batch.of(
                self._tail, encode(records), status, *self.actions, *_actions_in(records)
            )
            if self.claim:
                await self.ports.store.append(self.claim, batch)
            else:
                assert submission
                self.claim = Claim(submission.run_id, submission.conversation_id, self.ports.lease)
                if self._is_new:
                    await ledger.start(submission, self.claim, batch)
                else:
                    await ledger.claim(self.claim, batch)
        self._tail, self.has_written, self.actions = batch.entry.tail, True, []
        if status != "running":
            self.claim = None

    def _status_after(self, last: Record) -> RunStatus | None:
        match last:
            case RunEnded(goes_on=True):
                return "queued" if self.hands_back else "running"
            case RunEnded(status):
                return status
            case ResumeAsked():
                return "queued"
        return None

    async def close(self) -> None:
        """Give up the claim of an attempt that could not record its ending."""
        claims, self.claim = self.claims(), None
        for claim in claims:
            with (
                contextlib.suppress(StorageError),
                storage_faults(),
                anyio.CancelScope(shield=True),
            ):
                await self.ports.ledger.release(claim)


def _actions_in(records: Sequence[Record]) -> Iterator[Action]:
    for record in records:
        if isinstance(record, CallDecided):
            yield Action(record.verdict, record.by, record.call_id, record.tool_name)
        elif isinstance(record, ResumeAsked):
            yield Action("resume", record.by)


@contextlib.contextmanager
def storage_faults() -> Iterator[None]:
    """Whatever an adapter raises is a `StorageError`. Its text may hold a password."""
    try:
        yield
    except DroverError:
        raise
    except Exception as error:
        name = type(error).__name__
        raise StorageError(f"The storage raised {name}. See the 'drover' logger.") from error
