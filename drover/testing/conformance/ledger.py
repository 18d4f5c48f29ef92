"""The duties of a `SubmissionLedger`: admission, order, settlement, intents and scans."""

import dataclasses
from collections.abc import Sequence

from drover.testing.conformance.attempts import (
    admitted,
    claimed,
    expect_nothing_ready,
    lasting,
    snapshot_of,
    started,
    status_of,
    unstarted,
)
from drover.testing.conformance.checks import expect, refused, sole_winner, together
from drover_effect import (
    ConfigError,
    ConversationBusyError,
    Intent,
    ResumeError,
    RunStatus,
    StorageError,
    StoragePorts,
    Submission,
)


async def _scan(
    ports: StoragePorts, statuses: Sequence[RunStatus] | None, conversation_id: str | None = None
) -> list[str]:
    """Every page of a scan, two runs at a time."""
    found, before = list[str](), None
    while page := await ports.ledger.scan(
        statuses, conversation_id=conversation_id, before=before, limit=2
    ):
        expect("runs beyond the limit", page[2:], [])
        expect("runs given twice", [s for s in page if s.run.run_id in found], [])
        expect("runs after a short page", len(found) % 2, 0)
        found += [snapshot.run.run_id for snapshot in page]
        before = page[-1].sequence
    return found


async def _positions(ports: StoragePorts, run_id: str) -> tuple[int | None, int | None]:
    snapshot = await snapshot_of(ports, run_id)
    return snapshot.first_position, snapshot.last_position


async def an_unknown_run_has_no_snapshot(ports: StoragePorts) -> None:
    expect("the snapshot", await ports.ledger.snapshot("run"), None)


async def a_snapshot_has_what_was_admitted(ports: StoragePorts) -> None:
    snapshot = await admitted(ports)
    expect("the run", dataclasses.astuple(snapshot.run)[:4], ("run", "c", "agent", "queued"))
    expect("its kind and intent", (snapshot.is_scheduled, snapshot.intent), (True, None))
    expect("its times are in order", 0 < snapshot.run.created_at <= snapshot.run.updated_at, True)
    expect("a later snapshot", await snapshot_of(ports), snapshot)


async def admitting_again_gives_the_same_run(ports: StoragePorts) -> None:
    outcomes = await together(*(admitted(ports) for _ in range(4)))
    expect("the admissions", outcomes, [await snapshot_of(ports)] * 4)
    await (await claimed(ports)).append("success")
    expect("admitting a settled run", (await admitted(ports)).run.status, "success")
    await expect_nothing_ready(ports)


async def another_submission_cannot_take_a_run_id(ports: StoragePorts) -> None:
    snapshot = await admitted(ports)
    for other in (
        Submission("run", "other", "agent", b"\x00work"),
        Submission("run", "c", "other", b"\x00work"),
        Submission("run", "c", "agent", b"other"),
    ):
        await refused(f"admitting {other}", ConfigError, ports.ledger.admit(other))
    await refused("starting it", ConfigError, started(ports, "run", "other"))
    expect("the run", await snapshot_of(ports), snapshot)
    expect("the refused conversation", await ports.store.tail("other"), None)


async def a_start_admits_claims_and_appends(ports: StoragePorts) -> None:
    await (await started(ports)).expect_stored("running")
    expect("is_scheduled", (await snapshot_of(ports)).is_scheduled, False)


async def an_unsettled_run_holds_its_conversation(ports: StoragePorts) -> None:
    await admitted(ports, "queued", "queued")
    await started(ports, "running", "running")
    await started(ports, "paused", "paused", "paused")
    for status in ("queued", "running", "paused"):
        await refused(f"a start while {status}", ConversationBusyError, started(ports, "x", status))
    expect("the refused run", await ports.ledger.snapshot("x"), None)


async def a_start_must_follow_the_tail(ports: StoragePorts) -> None:
    late = await unstarted(ports, "late")
    first = await started(ports, status="success")
    await refused("a start from an old tail", ConversationBusyError, late.start())
    expect("the refused run", await ports.ledger.snapshot("late"), None)
    await first.expect_stored("success")


async def of_racing_starts_exactly_one_proceeds(ports: StoragePorts) -> None:
    racers = [await unstarted(ports, f"run{n}") for n in range(8)]
    outcomes = await together(*(racer.start() for racer in racers))
    await racers[sole_winner(outcomes, ConversationBusyError)].expect_stored("running")


async def a_run_is_ready_once_earlier_ones_have_settled(ports: StoragePorts) -> None:
    first = await started(ports, "first")
    await admitted(ports, "second")
    await expect_nothing_ready(ports)
    await first.append("paused")
    await expect_nothing_ready(ports)
    await first.successor().resume("error")
    await claimed(ports, "second")


async def claims_take_the_oldest_head_of_a_queue(ports: StoragePorts) -> None:
    for run_id in ("b1", "b2", "a1", "b3", "c1"):
        await admitted(ports, run_id, run_id[0])
    head = await claimed(ports, "b1")
    await claimed(ports, "a1")
    await head.append("success")
    await claimed(ports, "b2")
    await claimed(ports, "c1")
    await expect_nothing_ready(ports)


async def racing_schedulers_never_share_a_run(ports: StoragePorts) -> None:
    for name in "abc":
        await admitted(ports, name, name)
    found = await together(*(ports.ledger.claim_next(2, lasting(ports)) for _ in range(8)))
    expect("the runs claimed", sorted(a.claim.run_id for some in found for a in some), list("abc"))


async def a_scheduler_never_claims_a_callers_run(ports: StoragePorts) -> None:
    await started(ports, "running", "running")
    await started(ports, "paused", "paused", "paused")
    await ports.ledger.release((await started(ports, "lapsed", "lapsed")).claim)
    await expect_nothing_ready(ports)


async def the_input_is_marked_once_it_is_in_the_log(ports: StoragePorts) -> None:
    await (await started(ports, "earlier")).append("success")
    await admitted(ports)
    expect("when queued", await _positions(ports, "run"), (None, None))
    await ports.ledger.release((await claimed(ports)).claim)
    attempt = await claimed(ports)
    expect("when claimed", await _positions(ports, "run"), (None, None))
    await attempt.append()
    expect("once appended", await _positions(ports, "run"), (3, 3))


async def positions_span_every_attempt_of_one_run(ports: StoragePorts) -> None:
    first = await started(ports)
    await first.append("paused")
    await first.successor().resume("success")
    await started(ports, "next")
    expect("the first run", await _positions(ports, "run"), (1, 3))
    expect("the next run", await _positions(ports, "next"), (4, 4))


async def a_run_settles_exactly_once(ports: StoragePorts) -> None:
    attempt = await started(ports)
    await admitted(ports, "second")
    await admitted(ports, "third")
    settlement = await attempt.append("success")
    settled = await snapshot_of(ports)
    await ports.store.append(attempt.claim, settlement)
    await refused("settling again", StorageError, attempt.append("error"))
    await refused("claiming a settled run", ResumeError, attempt.successor().resume())
    await ports.ledger.release(attempt.claim)
    await ports.ledger.request("run", "abort")
    expect("the settled run", await snapshot_of(ports), settled)
    await claimed(ports, "second")
    await expect_nothing_ready(ports)


async def an_abort_stays_until_the_run_settles(ports: StoragePorts) -> None:
    first = await started(ports)
    await ports.ledger.request("run", "abort")
    await first.append("paused")
    expect("the intents of running runs", await ports.ledger.intents(), {})
    await (second := first.successor()).resume()
    expect("the intents after a resume", await ports.ledger.intents(), {"run": "abort"})
    await second.append("cancelled")
    expect("the intent once settled", (await snapshot_of(ports)).intent, None)


async def an_abort_can_be_asked_of_a_paused_run(ports: StoragePorts) -> None:
    attempt = await started(ports, status="paused")
    await ports.ledger.request("run", "abort")
    expect("the intent", (await snapshot_of(ports)).intent, "abort")
    await attempt.expect_stored("paused")


async def an_abort_overrides_a_pause(ports: StoragePorts) -> None:
    await started(ports)
    await started(ports, "other", "other")
    steps: list[tuple[Intent, Intent]] = [
        ("pause", "pause"),
        ("abort", "abort"),
        ("pause", "abort"),
    ]
    for asked, stands in steps:
        await ports.ledger.request("run", asked)
        expect(f"the intents after {asked}", await ports.ledger.intents(), {"run": stands})


async def an_abort_cancels_a_run_that_never_began(ports: StoragePorts) -> None:
    for run_id in ("head", "middle", "next", "last"):
        await admitted(ports, run_id)
    for run_id in ("middle", "head"):
        await ports.ledger.request(run_id, "abort")
        expect("the status", await status_of(ports, run_id), "cancelled")
    await claimed(ports, "next")
    await expect_nothing_ready(ports)


async def a_pause_is_for_the_present_attempt_only(ports: StoragePorts) -> None:
    first = await started(ports)
    await ports.ledger.request("run", "pause")
    await first.append("paused")
    await ports.ledger.request("run", "pause")
    await (second := first.successor()).resume()
    expect("the intents after a pause", await ports.ledger.intents(), {})
    await ports.ledger.request("run", "pause")
    await ports.ledger.release(second.claim)
    await second.successor().resume()
    expect("the intents after a lapse", await ports.ledger.intents(), {})


async def a_request_for_an_unknown_run_is_not_kept(ports: StoragePorts) -> None:
    await ports.ledger.request("run", "abort")
    await started(ports)
    expect("the intents", await ports.ledger.intents(), {})


async def scans_page_newest_first(ports: StoragePorts) -> None:
    for name in "cadbe":
        await started(ports, name, name, "success" if name < "c" else "running")
    expect("the runs", await _scan(ports, None), list("ebdac"))
    newest = await ports.ledger.scan(None, limit=1)
    expect("a scanned run", newest, [await snapshot_of(ports, "e")])


async def scans_select_by_status(ports: StoragePorts) -> None:
    for n in "12":
        for status in ("success", "paused", "running"):
            await started(ports, status[0] + n, status[0] + n, status)
        await admitted(ports, f"q{n}", "queue")
    expect("queued", await _scan(ports, ["queued"]), ["q2", "q1"])
    expect("either", await _scan(ports, ["success", "running"]), ["r2", "s2", "r1", "s1"])
    expect("none such", await _scan(ports, ["error"]), [])


async def scans_select_by_conversation(ports: StoragePorts) -> None:
    for run_id in ("a1", "b1", "a2", "b2"):
        await started(ports, run_id, run_id[0], "success")
    await started(ports, "a3", "a")
    await admitted(ports, "a4", "a")
    expect("all of one", await _scan(ports, None, "a"), ["a4", "a3", "a2", "a1"])
    expect("with a status", await _scan(ports, ["success"], "a"), ["a2", "a1"])
    expect("an unknown one", await _scan(ports, None, "c"), [])


async def scans_see_a_lapsed_run_as_it_now_counts(ports: StoragePorts) -> None:
    await admitted(ports, "run", "queue")
    await ports.ledger.release((await claimed(ports)).claim)
    for name in "abcdefg":
        attempt = await started(ports, name, name)
        if name in "acd":
            await ports.ledger.release(attempt.claim)
    expect("paused", await _scan(ports, ["paused"]), list("dca"))
    expect("running", await _scan(ports, ["running"]), list("gfeb"))
    expect("queued", await _scan(ports, ["queued"]), ["run"])
