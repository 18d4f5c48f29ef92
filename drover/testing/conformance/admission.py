"""The duties of a `SubmissionLedger` to those who submit: quotas, ownership and their scans."""

import dataclasses
from typing import Any

from drover.testing.conformance.attempts import claimed, snapshot_of, started, submitted
from drover.testing.conformance.checks import expect, refused, together
from drover_effect import (
    AdmissionQuotas,
    ConfigError,
    ForeignConversationError,
    OverloadedError,
    RunIdTakenError,
    Snapshot,
    StoragePorts,
    Submission,
)

_ONE = AdmissionQuotas(total=1, tenant=1, principal=1, conversation=1)


async def a_snapshot_says_who_submitted(ports: StoragePorts) -> None:
    first = await submitted(ports, "first", "c", "acme/ann")
    second = await submitted(ports, "second", "c", "acme/bob")
    expect("the submitter", (second.run.tenant, second.run.principal), ("acme", "bob"))
    expect("the owners", (first.owner, second.owner), ("ann", "ann"))
    expect("a later snapshot", await snapshot_of(ports, "second"), second)


async def a_scheduler_needs_a_payload_and_runs_no_subagent(ports: StoragePorts) -> None:
    for bad in (Submission("run", "c", "agent"), Submission("run", "c", "agent", b"work", "top")):
        await refused(f"admitting {bad}", ConfigError, ports.ledger.admit(bad))
    expect("the refused conversation", await ports.store.tail("c"), None)


async def a_repeat_must_come_from_the_same_submitter(ports: StoragePorts) -> None:
    await submitted(ports, "run", "c", "acme/ann")
    for other in ("acme/bob", "zeta/ann", None):
        await refused(f"a repeat by {other}", RunIdTakenError, submitted(ports, "run", "c", other))


async def each_quota_bounds_its_own_scope(ports: StoragePorts) -> None:
    quotas = AdmissionQuotas(total=6, tenant=3, principal=2, conversation=1)
    steps = [
        ("a", "acme/ann", None),
        ("a", "acme/bob", "conversation"),
        ("b", "acme/ann", None),
        ("c", "acme/ann", "principal"),
        ("c", "acme/bob", None),
        ("d", "acme/cat", "tenant"),
        ("d", "zeta/ann", None),
        ("e", "zeta/ann", None),
        ("f", "zeta/bob", None),
        ("g", "else/dan", "total"),
    ]
    for n, (conversation_id, by, full) in enumerate(steps):
        admission = submitted(ports, str(n), conversation_id, by, quotas)
        await (refused(f"a full {full} quota", OverloadedError, admission) if full else admission)
        expect(f"run {n} is stored", bool(await ports.ledger.snapshot(str(n))), not full)
    expect("the refused conversation", await ports.store.tail("g"), None)


async def the_deployments_own_work_has_no_tenant_quota(ports: StoragePorts) -> None:
    quotas = dataclasses.replace(_ONE, total=2)
    await submitted(ports, "a", "a", None, quotas)
    await refused("a full conversation", OverloadedError, submitted(ports, "x", "a", None, quotas))
    await submitted(ports, "b", "b", None, quotas)
    await refused("a full total", OverloadedError, submitted(ports, "x", "x", None, quotas))


async def a_repeat_is_admitted_whatever_the_quotas(ports: StoragePorts) -> None:
    first = await submitted(ports, quotas=_ONE)
    expect("the repeat", await submitted(ports, quotas=_ONE), first)
    expect("the unsettled", (await ports.ledger.backlog()).unsettled, 1)


async def racing_admissions_never_pass_a_quota(ports: StoragePorts) -> None:
    quotas = AdmissionQuotas(tenant=3)
    outcomes = await together(*(submitted(ports, name, name, quotas=quotas) for name in "abcdefgh"))
    counts = [sum(isinstance(o, kind) for o in outcomes) for kind in (Snapshot, OverloadedError)]
    expect("those admitted and refused", counts, [3, 5])


async def a_submission_counts_until_it_settles(ports: StoragePorts) -> None:
    await submitted(ports, quotas=_ONE)
    await (await claimed(ports)).append("queued")
    await (attempt := await claimed(ports)).append("paused")
    await refused("beside a paused run", OverloadedError, submitted(ports, "next", quotas=_ONE))
    await attempt.successor().resume("success")
    await submitted(ports, "next", quotas=_ONE)


async def cancelling_or_deleting_frees_a_place(ports: StoragePorts) -> None:
    await submitted(ports, "cancelled", quotas=_ONE)
    for _ in range(2):
        await ports.ledger.request("cancelled", "abort")
    await submitted(ports, "deleted", quotas=_ONE)
    await (await claimed(ports, "deleted")).append("paused")
    await ports.store.delete("c", even_if_paused=True)
    await submitted(ports, quotas=_ONE)
    await refused("one more", OverloadedError, submitted(ports, "more", quotas=_ONE))


async def a_callers_run_counts_in_no_quota(ports: StoragePorts) -> None:
    attempt = await started(ports, "callers")
    await submitted(ports, quotas=_ONE)
    await attempt.append("success")
    await refused("one more", OverloadedError, submitted(ports, "more", quotas=_ONE))


async def owner_only_keeps_others_out_of_a_conversation(ports: StoragePorts) -> None:
    await submitted(ports, "first", "c", "acme/ann", owner_only=True)
    await submitted(ports, "operators", "c", "acme/root")
    await started(ports, "callers", "callers", "success")
    for conversation_id, by in (("c", "acme/root"), ("c", None), ("callers", "acme/ann")):
        admission = submitted(ports, "x", conversation_id, by, owner_only=True)
        await refused(f"{by} in {conversation_id}", ForeignConversationError, admission)
    expect("the refused run", await ports.ledger.snapshot("x"), None)
    await submitted(ports, "second", "c", "acme/ann", owner_only=True)


async def of_racing_principals_one_owns_the_conversation(ports: StoragePorts) -> None:
    racers = (submitted(ports, name, "c", f"acme/{name}", owner_only=True) for name in "abcdef")
    won = [o for o in await together(*racers) if not isinstance(o, ForeignConversationError)]
    expect("those admitted", [type(outcome) for outcome in won], [Snapshot])


async def scans_select_by_submitter_and_agent(ports: StoragePorts) -> None:
    async def scan(statuses: Any = None, limit: int = 9, **filters: Any) -> str:
        found = await ports.ledger.scan(statuses, limit=limit, **filters)
        return "".join(snapshot.run.run_id for snapshot in found)

    for name, by in zip("abcd", ("acme/ann", "acme/bob", "zeta/ann", "acme/ann"), strict=True):
        await submitted(ports, name, name, by)
    last = await ports.ledger.admit(Submission("e", "a", "other", b"work", None, "acme", "bob"))
    await (await claimed(ports, "a")).append("success")
    await started(ports, "f", "f")
    expect("a tenant's", await scan(tenant="acme"), "edba")
    expect("a principal's", await scan(tenant="acme", principal="ann"), "da")
    expect("an unknown tenant's", await scan(tenant="else"), "")
    expect("with a status", await scan(["queued"], tenant="acme"), "edb")
    expect(
        "in a conversation", await scan(conversation_id="a", tenant="acme", principal="bob"), "e"
    )
    expect("in another's", await scan(conversation_id="c", tenant="acme"), "")
    expect("an agent's", await scan(agent_id="other"), "e")
    expect("a page", await scan(tenant="acme", before=last.sequence, limit=2), "db")
