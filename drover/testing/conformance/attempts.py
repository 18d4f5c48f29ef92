"""Putting runs into a storage, through its ports alone."""

from dataclasses import dataclass, field

from drover.testing.conformance.checks import FOREVER, eventually, expect
from drover_effect import (
    AdmissionQuotas,
    Batch,
    Claim,
    Entry,
    RunStatus,
    Snapshot,
    StoragePorts,
    Submission,
    Tail,
    mint,
)

BRIEF = 0.05
"""A lease that a case waits out."""


@dataclass
class Attempt:
    """A claim, and the entries that were confirmed under it."""

    ports: StoragePorts
    claim: Claim
    tail: Tail
    entries: list[Entry] = field(default_factory=list)

    def batch(self, status: RunStatus = "running") -> Batch:
        """A next batch, unlike any other. Bodies are opaque, and need not be text."""
        return Batch.of(self.tail, b"\x00\xff" + mint("body").encode(), status)

    def confirm(self, batch: Batch) -> Batch:
        self.tail = batch.entry.tail
        self.entries.append(batch.entry)
        return batch

    async def append(self, status: RunStatus = "running") -> Batch:
        batch = self.batch(status)
        await self.ports.store.append(self.claim, batch)
        return self.confirm(batch)

    async def start(self, status: RunStatus = "running", parent: str | None = None) -> None:
        batch, claim = self.batch(status), self.claim
        submission = Submission(claim.run_id, claim.conversation_id, "agent", None, parent)
        await self.ports.ledger.start(submission, claim, batch)
        self.confirm(batch)

    async def resume(self, status: RunStatus = "running") -> None:
        batch = self.batch(status)
        await self.ports.ledger.claim(self.claim, batch)
        self.confirm(batch)

    def successor(self) -> "Attempt":
        """Another claimant of this run, who has read the log to here."""
        claim = Claim(self.claim.run_id, self.claim.conversation_id, lasting(self.ports))
        return Attempt(self.ports, claim, self.tail, list(self.entries))

    async def lapse(self, to: RunStatus = "paused") -> None:
        await eventually("a lease's lapse", lambda: status_of(self.ports, self.claim.run_id), to)

    async def expect_stored(self, status: RunStatus) -> None:
        """The conversation has these entries and no others, and the run has this status."""
        store, conversation_id = self.ports.store, self.claim.conversation_id
        expect("the log", await store.read(conversation_id, 0, 1000), self.entries)
        expect("the tail", await store.tail(conversation_id), self.tail)
        expect("the status", await status_of(self.ports, self.claim.run_id), status)


def lasting(ports: StoragePorts) -> float | None:
    """A lease that no case outlasts."""
    return FOREVER if ports.lease else None


async def unstarted(
    ports: StoragePorts, run_id: str = "run", conversation_id: str = "c", lease: float | None = None
) -> Attempt:
    claim = Claim(run_id, conversation_id, lease or lasting(ports))
    return Attempt(ports, claim, await ports.store.tail(conversation_id) or Tail())


async def started(
    ports: StoragePorts,
    run_id: str = "run",
    conversation_id: str = "c",
    status: RunStatus = "running",
    lease: float | None = None,
) -> Attempt:
    """A caller's run with one entry."""
    attempt = await unstarted(ports, run_id, conversation_id, lease)
    await attempt.start(status)
    return attempt


async def subagent(
    ports: StoragePorts, run_id: str, parent: str = "run", status: RunStatus = "running"
) -> Attempt:
    """A run below `parent`, in a conversation that has the run's id."""
    attempt = await unstarted(ports, run_id, run_id)
    await attempt.start(status, parent)
    return attempt


async def admitted(
    ports: StoragePorts, run_id: str = "run", conversation_id: str = "c"
) -> Snapshot:
    return await ports.ledger.admit(Submission(run_id, conversation_id, "agent", b"\x00work"))


async def submitted(
    ports: StoragePorts,
    run_id: str = "run",
    conversation_id: str = "c",
    by: str | None = "acme/ann",
    quotas: AdmissionQuotas | None = None,
    *,
    owner_only: bool = False,
) -> Snapshot:
    """Admitted for `by`, which is `tenant/principal`. Its payload is its id."""
    tenant, principal = by.split("/") if by else (None, None)
    work = Submission(run_id, conversation_id, "agent", run_id.encode(), None, tenant, principal)
    return await ports.ledger.admit(work, quotas, owner_only=owner_only)


async def claimed(ports: StoragePorts, run_id: str = "run", lease: float | None = None) -> Attempt:
    """A scheduler's next claim, which must be of this run."""
    await ports.ledger.recover()
    found = await ports.ledger.claim_next(1, lease or lasting(ports))
    expect("the next claim", [assignment.claim.run_id for assignment in found], [run_id])
    return Attempt(ports, found[0].claim, found[0].tail)


async def expect_nothing_ready(ports: StoragePorts) -> None:
    await ports.ledger.recover()
    expect("the next claims", await ports.ledger.claim_next(1, lasting(ports)), [])


async def snapshot_of(ports: StoragePorts, run_id: str = "run") -> Snapshot:
    if snapshot := await ports.ledger.snapshot(run_id):
        return snapshot
    raise AssertionError(f"run {run_id!r} has no snapshot")


async def status_of(ports: StoragePorts, run_id: str = "run") -> RunStatus:
    return (await snapshot_of(ports, run_id)).run.status
