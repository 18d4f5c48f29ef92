"""The audit trail."""

from dataclasses import replace

from drover.testing.conformance.attempts import started, subagent, submitted
from drover.testing.conformance.checks import expect, refused
from drover_effect import Action, ResumeError, StoragePorts

_APPROVAL = Action("approve", "ann", "call", "refund")


async def _trail(
    ports: StoragePorts, run_id: str | None = None, tenant: str | None = None
) -> list[tuple[str, str, str | None]]:
    found = await ports.ledger.actions(run_id, tenant, None, 100)
    return [(one.run_id, one.action, one.by) for one in found]


async def a_batchs_actions_are_stored_with_it_and_once(ports: StoragePorts) -> None:
    attempt = await started(ports)
    batch = replace(attempt.batch(), actions=(_APPROVAL,))
    loser = attempt.successor().claim
    await refused("a claim on a running run", ResumeError, ports.ledger.claim(loser, batch))
    expect("after a refusal", await _trail(ports), [])
    for _ in range(2):
        await ports.store.append(attempt.claim, batch)
    found = await ports.ledger.actions("run", None, None, 100)
    expect("the trail", [Action(a.action, a.by, a.call_id, a.detail) for a in found], [_APPROVAL])


async def only_a_request_that_changes_something_is_an_action(ports: StoragePorts) -> None:
    await started(ports)
    await started(ports, "settled", "other", "success")
    await ports.ledger.request("settled", "abort", "ann")
    for by in ("ann", "bob"):
        await ports.ledger.request("run", "pause", by)
    for by in ("bob", "ann"):
        await ports.ledger.request("run", "abort", by)
    await ports.ledger.request("run", "pause", "cy")
    expect("the trail", await _trail(ports), [("run", "abort", "bob"), ("run", "pause", "ann")])


async def an_action_on_a_subagent_counts_for_the_run_at_the_top(ports: StoragePorts) -> None:
    await submitted(ports)
    await subagent(ports, "child")
    below = await subagent(ports, "grandchild", "child")
    await ports.store.append(below.claim, replace(below.batch(), actions=(_APPROVAL,)))
    expect("the tenant's", await _trail(ports, "run", "acme"), [("run", "approve", "ann")])


async def actions_are_filtered_paged_and_deleted_with_their_run(ports: StoragePorts) -> None:
    for name in ("acme", "bolt"):
        await submitted(ports, name, name, by=f"{name}/ann")
        await ports.ledger.request(name, "abort")
    expect("a tenant's", await _trail(ports, tenant="acme"), [("acme", "abort", None)])
    expect("a run's", await _trail(ports, "bolt"), [("bolt", "abort", None)])
    [last] = await ports.ledger.actions(None, None, None, 1)
    earlier = await ports.ledger.actions(None, None, last.sequence, 100)
    expect("the pages", [one.run_id for one in (last, *earlier)], ["bolt", "acme"])
    await ports.store.delete("bolt")
    await submitted(ports, "bolt", "bolt")
    expect("after a deletion", await _trail(ports), [("acme", "abort", None)])
