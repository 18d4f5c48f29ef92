"""What a conversation's log says of its runs, with no regard to the ledger."""

from dataclasses import dataclass, field

from drover.storage.sql.database import Sql
from drover.storage.sql.snapshots import UNSETTLED
from drover_effect import Invalid, Record, RunState, RunStatus, Tail, decode_records

_PAGE = """SELECT position, digest, body FROM entries
    WHERE conversation = ? AND position > ? ORDER BY position LIMIT 256"""


class Damaged(Exception):
    """The log cannot be trusted from some entry on."""


@dataclass(slots=True)
class LoggedRun:
    state: RunState
    first_position: int
    last_position: int
    status: RunStatus = "running"


@dataclass(slots=True)
class Logged:
    tail: Tail = field(default_factory=Tail)
    runs: dict[str, LoggedRun] = field(default_factory=dict)

    def take(self, position: int, digest: bytes, body: object) -> None:
        due = self.tail.position + 1
        if position != due:
            raise Damaged(f"entry {due} is missing")
        if not isinstance(body, bytes) or Tail(position, digest) != self.tail.then(body):
            raise Damaged(f"entry {due} does not match its digest")
        self.tail = Tail(position, digest)
        try:
            for record in decode_records(body):
                self._apply(record)
        except Invalid as reason:
            raise Damaged(f"entry {due} cannot be read ({reason})") from None
        except (LookupError, AssertionError):
            raise Damaged(f"entry {due} does not follow from those before it") from None

    def _apply(self, record: Record) -> None:
        position, run = self.tail.position, next(reversed(self.runs.values()), None)
        is_open = run is not None and run.status in UNSETTLED
        if record.kind == "run_started" and not is_open and record.run_id not in self.runs:
            run = self.runs[record.run_id] = LoggedRun(RunState(record.run_id), position, position)
        elif run is None or not is_open or record.kind == "run_started":
            raise Damaged(f"entry {position} has a {record.kind} out of turn")
        run.state.apply(record)
        run.last_position = position
        if record.kind == "run_ended":
            run.status = "queued" if record.goes_on else record.status
        elif record.kind == "resume_asked":
            run.status = "queued"
        elif record.kind == "run_resumed":
            run.status = "running"
        if run.status not in UNSETTLED:  # A long conversation need not fit in memory.
            run.state = RunState(run.state.run_id)


async def read_log(sql: Sql, key: int) -> Logged:
    """Raises `Damaged`."""
    logged = Logged()
    while page := await sql.all(_PAGE, key, logged.tail.position):
        for row in page:
            logged.take(*row)
    return logged
