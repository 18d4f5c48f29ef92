"""The duties of a `ConversationStore`."""

import anyio

from drover.testing.conformance.attempts import Attempt, admitted, started, status_of
from drover.testing.conformance.checks import (
    FOREVER,
    eventually,
    expect,
    promptly,
    refused,
    sole_winner,
    together,
)
from drover_effect import Batch, ConversationBusyError, Entry, StorageError, StoragePorts, Tail


async def _log_of(ports: StoragePorts, length: int, conversation_id: str = "c") -> Attempt:
    attempt = await started(ports, f"run of {conversation_id}", conversation_id)
    for _ in range(length - 1):
        await attempt.append()
    return attempt


async def an_unknown_conversation_is_empty(ports: StoragePorts) -> None:
    expect("its entries", await ports.store.read("c", 0, 10), [])
    expect("its export", await ports.store.export("c"), [])
    expect("its checkpoint", await ports.store.checkpoint("c"), None)
    expect("its tail", await ports.store.tail("c"), None)


async def a_conversation_begins_with_its_first_submission(ports: StoragePorts) -> None:
    await admitted(ports)
    expect("its tail", await ports.store.tail("c"), Tail())


async def appends_move_the_tail(ports: StoragePorts) -> None:
    await (await _log_of(ports, 3)).expect_stored("running")


async def bodies_come_back_as_they_were(ports: StoragePorts) -> None:
    attempt = await started(ports)
    for body in (b"", b"same", b"same", bytes(range(256)) * 4096):
        await ports.store.append(attempt.claim, attempt.confirm(Batch.of(attempt.tail, body)))
    await attempt.expect_stored("running")


async def conversations_are_kept_apart(ports: StoragePorts) -> None:
    names = ("c", "C", "c ", "%", "'; --", "ç🐑", "1", "01", "c" * 240)
    for attempt in [await _log_of(ports, 2, name) for name in names]:
        await attempt.expect_stored("running")


async def an_append_stores_its_entry_and_status_together(ports: StoragePorts) -> None:
    for status in ("running", "paused", "success", "error", "cancelled", "quota"):
        attempt = await started(ports, status, status)
        await attempt.append(status)
        await attempt.expect_stored(status)


async def repeating_a_stored_batch_does_nothing(ports: StoragePorts) -> None:
    attempt = await started(ports)
    batches = [await attempt.append(), await attempt.append()]
    for batch in batches:
        await ports.store.append(attempt.claim, batch)
    await attempt.append()
    await attempt.expect_stored("running")


async def a_batch_may_be_repeated_after_its_claim_has_ended(ports: StoragePorts) -> None:
    first = await started(ports)
    pause = await first.append("paused")
    await (second := first.successor()).resume()
    await ports.store.append(first.claim, pause)
    await second.expect_stored("running")


async def an_append_must_follow_the_tail(ports: StoragePorts) -> None:
    attempt = await _log_of(ports, 2)
    for after in (attempt.entries[0].tail, attempt.tail.then(b"gap"), Tail(2, b"?" * 32)):
        wrong = ports.store.append(attempt.claim, Batch.of(after, b"wrong", "success"))
        await refused(f"an append after {after}", StorageError, wrong)
    await attempt.append()
    await attempt.expect_stored("running")


async def an_append_needs_the_claims_token(ports: StoragePorts) -> None:
    attempt = await started(ports)
    await refused("another token's append", StorageError, attempt.successor().append("success"))
    await attempt.expect_stored("running")


async def cancelling_the_caller_does_not_cancel_an_append(ports: StoragePorts) -> None:
    attempt = await started(ports)
    batch = attempt.batch()
    with anyio.CancelScope() as scope:
        scope.cancel()
        await ports.store.append(attempt.claim, batch)
    await eventually("the append", lambda: ports.store.tail("c"), batch.entry.tail)


async def of_appends_at_one_tail_exactly_one_is_stored(ports: StoragePorts) -> None:
    attempt = await started(ports)
    batches = [attempt.batch() for _ in range(8)]
    outcomes = await together(*(ports.store.append(attempt.claim, batch) for batch in batches))
    attempt.confirm(batches[sole_winner(outcomes, StorageError)])
    await attempt.expect_stored("running")


async def one_writers_conflict_fails_only_that_writer(ports: StoragePorts) -> None:
    owners = [await started(ports, f"run{n}", f"c{n}") for n in range(9)]
    writers = [owner.successor() if n % 3 == 1 else owner for n, owner in enumerate(owners)]
    outcomes = await together(*(writer.append() for writer in writers))
    failed = [n for n, outcome in enumerate(outcomes) if isinstance(outcome, Exception)]
    expect("the writers that failed", failed, [1, 4, 7])
    for owner in owners:
        await owner.expect_stored("running")


async def reads_come_in_pages(ports: StoragePorts) -> None:
    entries = (await _log_of(ports, 5)).entries
    for after, limit in ((0, 2), (2, 2), (4, 2), (5, 2), (9, 1), (1, 100)):
        page = await ports.store.read("c", after, limit)
        expect(f"{limit} after {after}", page, entries[after : after + limit])


async def observing_gives_what_is_already_stored(ports: StoragePorts) -> None:
    entries = (await _log_of(ports, 4)).entries
    with promptly("observing stored entries"):
        expect("the entries", await ports.store.observe("c", 1, 2, FOREVER), entries[1:3])


async def observers_wait_for_the_next_entry(ports: StoragePorts) -> None:
    attempt = await started(ports)

    async def append_later() -> None:
        await anyio.sleep(0.02)
        await attempt.append()

    with promptly("observing an append"):
        observers = [ports.store.observe("c", 1, 10, FOREVER) for _ in range(2)]
        outcomes = await together(*observers, append_later())
    expect("what each saw", outcomes, [attempt.entries[1:], attempt.entries[1:], None])


async def observing_ends_empty_at_its_timeout(ports: StoragePorts) -> None:
    await started(ports)
    with promptly("observing a quiet log"):
        expect("the entries", await ports.store.observe("c", 1, 10, 0.02), [])


async def an_export_is_the_whole_log(ports: StoragePorts) -> None:
    attempt = await _log_of(ports, 300)
    expect("the export", await ports.store.export("c"), attempt.entries)


async def an_export_is_of_one_moment(ports: StoragePorts) -> None:
    attempt = await _log_of(ports, 3)
    for _ in range(5):
        export, _ = await together(ports.store.export("c"), attempt.append())
        whole = export in (attempt.entries, attempt.entries[:-1])
        expect("the export is the log before or after an append", whole, True)


async def a_checkpoint_replaces_the_one_before(ports: StoragePorts) -> None:
    attempt = await _log_of(ports, 3)
    for entry in attempt.entries[:2]:
        checkpoint = Entry(entry.tail, b"\x00summary to %d" % entry.tail.position)
        await ports.store.save_checkpoint("c", checkpoint)
        # A store may drop it at will.
        expect("the checkpoint", await ports.store.checkpoint("c") or checkpoint, checkpoint)
    await attempt.expect_stored("running")


async def a_checkpoint_is_bound_to_the_logs_digest(ports: StoragePorts) -> None:
    attempt, other = await started(ports), await started(ports, "other", "other")
    for tail in (other.tail, attempt.tail.then(b"not yet"), Tail(2, attempt.tail.digest)):
        await ports.store.save_checkpoint("c", Entry(tail, b"summary"))
        expect(f"a checkpoint at {tail}", await ports.store.checkpoint("c"), None)


async def a_checkpoint_makes_no_conversation(ports: StoragePorts) -> None:
    await ports.store.save_checkpoint("c", Entry(Tail().then(b"gone"), b"summary"))
    expect("the tail", await ports.store.tail("c"), None)


async def deleting_removes_one_conversation_and_its_runs(ports: StoragePorts) -> None:
    kept, gone = await started(ports, "kept", "kept"), await started(ports, status="success")
    await ports.store.save_checkpoint("c", Entry(gone.tail, b"summary"))
    expect("the first delete", await ports.store.delete("c"), True)
    expect("the second delete", await ports.store.delete("c"), False)
    await an_unknown_conversation_is_empty(ports)
    expect("its run", await ports.ledger.snapshot("run"), None)
    expect("the runs left", len(await ports.ledger.scan(None, limit=10)), 1)
    await kept.expect_stored("running")


async def deleted_ids_can_be_used_afresh(ports: StoragePorts) -> None:
    await (await started(ports)).append("success")
    await ports.store.delete("c")
    await (await started(ports)).expect_stored("running")


async def an_unsettled_run_prevents_deletion(ports: StoragePorts) -> None:
    await admitted(ports, "queued", "queued")
    await started(ports, "running", "running")
    await started(ports, "paused", "paused", "paused")
    for status in ("queued", "running", "paused"):
        await refused(f"deleting while {status}", ConversationBusyError, ports.store.delete(status))
        expect("the status", await status_of(ports, status), status)


async def a_paused_run_is_deleted_when_that_is_asked_for(ports: StoragePorts) -> None:
    await admitted(ports, "queued", "queued")
    await started(ports, "running", "running")
    await started(ports, status="paused")
    expect("the delete", await ports.store.delete("c", True), True)
    expect("its run", await ports.ledger.snapshot("run"), None)
    for status in ("queued", "running"):
        deletion = ports.store.delete(status, True)
        await refused(f"deleting while {status}", ConversationBusyError, deletion)
