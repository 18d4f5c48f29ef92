"""The duties of a `SubmissionLedger` to a scheduler: assignments, recovery and the backlog."""

from drover.testing.conformance.attempts import (
    BRIEF,
    Attempt,
    admitted,
    claimed,
    expect_nothing_ready,
    lasting,
    snapshot_of,
    started,
    status_of,
    submitted,
)
from drover.testing.conformance.checks import expect, refused, together
from drover_effect import Assignment, Backlog, StorageError, StoragePorts


async def _assigned(ports: StoragePorts) -> tuple[Assignment, Attempt]:
    await ports.ledger.recover()
    found = await ports.ledger.claim_next(1, lasting(ports))
    expect("the number of assignments", len(found), 1)
    return found[0], Attempt(ports, found[0].claim, found[0].tail)


async def an_assignment_has_what_an_attempt_starts_from(ports: StoragePorts) -> None:
    earlier = await started(ports, "earlier", status="success")
    snapshot = await admitted(ports)
    work, _ = await _assigned(ports)
    expect(
        "the assignment", work, Assignment(work.claim, snapshot, b"\x00work", earlier.tail, 1, 0)
    )
    expect("the status", await status_of(ports), "running")


async def several_runs_are_claimed_at_once_oldest_first(ports: StoragePorts) -> None:
    for run_id in ("c1", "c2", "a1", "b1", "d1"):
        await submitted(ports, run_id, run_id[0])
    expect("with no room", await ports.ledger.claim_next(0, lasting(ports)), [])
    found = await ports.ledger.claim_next(3, lasting(ports))
    wanted = [(run_id, run_id.encode()) for run_id in ("c1", "a1", "b1")]
    expect("the assignments", [(work.claim.run_id, work.payload) for work in found], wanted)
    for work in found:
        await Attempt(ports, work.claim, work.tail).append()


async def recovery_readies_only_lapsed_claims_of_schedulers(ports: StoragePorts) -> None:
    for name in ("live", "released", "expired"):
        await admitted(ports, name, name)
    live, released = await claimed(ports, "live"), await claimed(ports, "released")
    await (await claimed(ports, "expired", BRIEF)).lapse("queued")
    await released.append()
    await ports.ledger.release(released.claim)
    await ports.ledger.release((await started(ports, "callers", "callers")).claim)
    counts = await together(*(ports.ledger.recover() for _ in range(3)))
    expect("the number recovered", sum(counts), 2)
    expect("the last position", (await snapshot_of(ports, "released")).last_position, 1)
    expect("the tail", (await claimed(ports, "released")).tail, released.tail)
    await live.append()


async def a_run_handed_back_keeps_its_turn(ports: StoragePorts) -> None:
    await admitted(ports)
    await admitted(ports, "behind")
    await (first := await claimed(ports)).append("queued")
    await refused("an append after handing back", StorageError, first.append())
    await first.expect_stored("queued")
    expect("the tail", (await claimed(ports)).tail, first.tail)
    await expect_nothing_ready(ports)


async def a_paused_run_waits_until_it_is_handed_back(ports: StoragePorts) -> None:
    await admitted(ports)
    await (first := await claimed(ports)).append("paused")
    await expect_nothing_ready(ports)
    await first.successor().resume("queued")
    await claimed(ports)


async def a_callers_run_that_is_handed_back_pauses(ports: StoragePorts) -> None:
    await (await started(ports, status="queued")).expect_stored("paused")
    await expect_nothing_ready(ports)


async def a_tally_reaches_the_next_assignment(ports: StoragePorts) -> None:
    await admitted(ports)
    await ports.ledger.tally((first := await claimed(ports)).claim, 4, 7)
    await ports.ledger.release(first.claim)
    work, second = await _assigned(ports)
    expect("the figures", (work.attempts, work.progress), (4, 7))
    await ports.ledger.tally(first.claim, 9, 9)
    await ports.ledger.release(second.claim)
    work, _ = await _assigned(ports)
    expect("the figures after a stale tally", (work.attempts, work.progress), (4, 7))


async def a_clean_ending_clears_the_attempts(ports: StoragePorts) -> None:
    await admitted(ports)
    await ports.ledger.tally((first := await claimed(ports)).claim, 4, 7)
    await first.append("queued")
    expect("the attempts", (await _assigned(ports))[0].attempts, 0)


async def a_schedulers_pause_stays_until_the_run_has_paused(ports: StoragePorts) -> None:
    await admitted(ports)
    await ports.ledger.request("run", "pause")
    await ports.ledger.release((await claimed(ports)).claim)
    await (await claimed(ports)).append("queued")
    work, attempt = await _assigned(ports)
    expect("the assignment's intent", work.snapshot.intent, "pause")
    expect("the intents", await ports.ledger.intents(), {"run": "pause"})
    await attempt.append("paused")
    expect("the intent once paused", (await snapshot_of(ports)).intent, None)


async def an_abort_of_a_queued_run_that_began_is_for_its_scheduler(ports: StoragePorts) -> None:
    await admitted(ports)
    await (await claimed(ports)).append("queued")
    await ports.ledger.request("run", "abort")
    expect("the assignment's intent", (await _assigned(ports))[0].snapshot.intent, "abort")


async def an_abort_cancels_a_lapsed_run_that_wrote_nothing(ports: StoragePorts) -> None:
    await admitted(ports)
    await admitted(ports, "next")
    await (stale := await claimed(ports, lease=BRIEF)).lapse("queued")
    await ports.ledger.request("run", "abort")
    await refused("its owner's append", StorageError, stale.append())
    await stale.expect_stored("cancelled")
    await claimed(ports, "next")


async def the_backlog_counts_what_schedulers_owe(ports: StoragePorts) -> None:
    await started(ports, "callers", "callers", "paused")
    expect("with only a caller's run", await ports.ledger.backlog(), Backlog(0, {}, None, None))
    for name, by in zip("abcd", ("zeta/ann", "acme/ann", "acme/bob", None), strict=True):
        await submitted(ports, name, name, by)
    backlog = await ports.ledger.backlog()
    expect("the counts", (backlog.unsettled, backlog.by_tenant), (4, {"acme": 2, "zeta": 1}))
    await (await claimed(ports, "a")).append("success")
    backlog = await ports.ledger.backlog()
    expect("once one has settled", (backlog.unsettled, backlog.by_tenant), (3, {"acme": 2}))


async def the_backlog_has_the_times_of_the_oldest_work(ports: StoragePorts) -> None:
    async def times() -> tuple[float | None, float | None]:
        backlog = await ports.ledger.backlog()
        return backlog.ready_since, backlog.owed_since

    first, second = (await admitted(ports)).run, (await admitted(ports, "next")).run
    expect("when queued", await times(), (first.updated_at, first.created_at))
    await (attempt := await claimed(ports)).append("paused")
    expect("when paused", await times(), (None, first.created_at))
    await attempt.successor().resume("success")
    ready = (await snapshot_of(ports, "next")).run.updated_at
    expect("once settled", await times(), (ready, second.created_at))


async def the_backlog_names_the_hundred_busiest_tenants(ports: StoragePorts) -> None:
    await together(*(submitted(ports, f"r{n}", f"c{n}", f"t{n}/ann") for n in range(102)))
    await submitted(ports, "more", "more", "t50/ann")
    by_tenant = (await ports.ledger.backlog()).by_tenant
    expect("their number, and the busiest", (len(by_tenant), by_tenant.get("t50")), (100, 2))
