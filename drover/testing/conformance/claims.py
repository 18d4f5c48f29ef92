"""The duties of a `SubmissionLedger`: tokens, epochs and leases."""

import anyio

from drover.testing.conformance.attempts import (
    BRIEF,
    admitted,
    claimed,
    expect_nothing_ready,
    snapshot_of,
    started,
    status_of,
    unstarted,
)
from drover.testing.conformance.checks import FOREVER, expect, refused, sole_winner, together
from drover_effect import Claim, ResumeError, StorageError, StoragePorts


async def only_a_paused_run_can_be_claimed(ports: StoragePorts) -> None:
    await refused("claiming an unknown run", ResumeError, (await unstarted(ports)).resume())
    await admitted(ports)
    await refused("claiming a queued run", ResumeError, (await unstarted(ports)).resume())
    await (attempt := await claimed(ports)).append()
    await refused("claiming a running run", ResumeError, attempt.successor().resume())
    await attempt.append()
    await attempt.expect_stored("running")


async def a_claim_must_follow_the_tail(ports: StoragePorts) -> None:
    first = await started(ports, status="paused")
    await (second := first.successor()).resume("paused")
    await refused("a claim from an old tail", ResumeError, first.successor().resume())
    await second.expect_stored("paused")


async def of_racing_claims_exactly_one_proceeds(ports: StoragePorts) -> None:
    paused = await started(ports, status="paused")
    racers = [paused.successor() for _ in range(8)]
    winner = racers[sole_winner(await together(*(r.resume() for r in racers)), ResumeError)]
    await winner.append()
    await winner.expect_stored("running")


async def a_pause_ends_the_claim(ports: StoragePorts) -> None:
    attempt = await started(ports)
    await attempt.append("paused")
    await refused("an append after a pause", StorageError, attempt.append())
    await attempt.expect_stored("paused")


async def each_claim_opens_an_epoch_of_its_conversation(ports: StoragePorts) -> None:
    first = await started(ports, status="paused")
    expect("the first epoch", (await snapshot_of(ports)).epoch, 1)
    await first.successor().resume("success")
    await admitted(ports, "next")
    await claimed(ports, "next")
    epochs = [(await snapshot_of(ports, run_id)).epoch for run_id in ("run", "next")]
    expect("the later epochs", epochs, [2, 3])


async def a_later_claim_voids_the_earlier_token(ports: StoragePorts) -> None:
    await admitted(ports)
    await (stale := await claimed(ports, lease=BRIEF)).lapse("queued")
    owner = await claimed(ports)
    await refused("a stale owner's append", StorageError, stale.append("success"))
    expect("the claims lost", await ports.ledger.renew([stale.claim]), [stale.claim])
    await ports.ledger.release(stale.claim)
    await owner.append()
    await owner.expect_stored("running")


async def a_callers_run_is_paused_once_its_lease_lapses(ports: StoragePorts) -> None:
    await (first := await started(ports, lease=BRIEF)).lapse("paused")
    await expect_nothing_ready(ports)
    await (second := first.successor()).resume()
    await second.expect_stored("running")


async def a_lapsed_run_keeps_its_place_in_the_queue(ports: StoragePorts) -> None:
    for run_id, conversation_id in (("run", "c"), ("behind", "c"), ("newer", "other")):
        await admitted(ports, run_id, conversation_id)
    await (await claimed(ports, lease=BRIEF)).lapse("queued")
    await claimed(ports, "run")
    await claimed(ports, "newer")
    await expect_nothing_ready(ports)


async def a_lapsed_claim_can_neither_append_nor_be_renewed(ports: StoragePorts) -> None:
    # Readers have been told that the run paused here, so it must not go on as if it had not.
    await (attempt := await started(ports, lease=BRIEF)).lapse()
    await refused("an append after the lapse", StorageError, attempt.append())
    expect("the claims lost", await ports.ledger.renew([attempt.claim]), [attempt.claim])
    await attempt.expect_stored("paused")


async def renewal_keeps_a_claim_past_its_first_lease(ports: StoragePorts) -> None:
    for lease in (0.2, 1.0, 5.0):  # A stall can outlast a short one, which is no fault.
        name = str(lease)
        attempt, lost = await started(ports, name, name, lease=lease), list[Claim]()
        until = anyio.current_time() + lease * 1.2
        while not lost and anyio.current_time() < until:
            await anyio.sleep(lease / 10)
            lost = await ports.ledger.renew([attempt.claim])
        if not lost and await status_of(ports, name) == "running":
            return
    raise AssertionError("a claim lapsed though it was renewed")


async def renewal_gives_the_claims_that_no_longer_hold(ports: StoragePorts) -> None:
    held, ended, released = [await started(ports, name, name, lease=FOREVER) for name in "abc"]
    await ended.append("success")
    await ports.ledger.release(released.claim)
    lost = [ended.claim, released.claim, held.successor().claim]
    expect("the claims lost", await ports.ledger.renew([held.claim, *lost]), lost)


async def a_released_claim_lapses_at_once(ports: StoragePorts) -> None:
    for name, lease in (("plain", None), ("leased", FOREVER)):
        attempt = await started(ports, name, name, lease=lease)
        await ports.ledger.release(attempt.claim)
        await refused("an append after release", StorageError, attempt.append())
        expect("the claims lost", await ports.ledger.renew([attempt.claim]), [attempt.claim])
        await attempt.expect_stored("paused")


async def releasing_a_claim_that_does_not_hold_does_nothing(ports: StoragePorts) -> None:
    await ports.ledger.release((await unstarted(ports)).claim)
    attempt = await started(ports)
    await ports.ledger.release(attempt.successor().claim)
    await attempt.append()
    await attempt.expect_stored("running")
