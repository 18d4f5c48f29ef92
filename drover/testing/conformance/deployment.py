"""What hosts of one storage share: its name, the safety stop, the lead, and retention."""

from drover.testing.conformance.attempts import (
    admitted,
    claimed,
    expect_nothing_ready,
    snapshot_of,
    started,
    subagent,
    submitted,
)
from drover.testing.conformance.checks import FOREVER, expect, refused, sole_winner, together
from drover_effect import ConfigError, Deployment, StoragePorts


async def a_new_storage_is_unnamed_and_never_restored(ports: StoragePorts) -> None:
    expect("the deployment", await ports.ledger.deployment(), Deployment(None, 0, None))
    expect("as joined", await ports.ledger.join(None), Deployment(None, 0, None))
    expect("a run's last restore", (await admitted(ports)).restored_in, 0)


async def a_named_deployment_refuses_other_hosts(ports: StoragePorts) -> None:
    for _ in range(2):
        expect("as joined", await ports.ledger.join("live"), Deployment("live", 0, None))
    for name in ("staging", None):
        await refused(f"joining as {name}", ConfigError, ports.ledger.join(name))
    expect("the name", (await ports.ledger.deployment()).name, "live")
    await admitted(ports)


async def of_racing_names_exactly_one_stands(ports: StoragePorts) -> None:
    async def join(name: str) -> None:
        await ports.ledger.join(name)

    winner = sole_winner(await together(*map(join, "abcd")), ConfigError)
    expect("the name", (await ports.ledger.deployment()).name, "abcd"[winner])


async def a_safety_stop_holds_back_claims_and_loses_nothing(ports: StoragePorts) -> None:
    await admitted(ports, "running", "running")
    attempt = await claimed(ports, "running")
    await ports.ledger.set_safety_stop("Refunds are wrong.")
    expect("the reason", (await ports.ledger.deployment()).safety_stop, "Refunds are wrong.")
    await attempt.append("queued")
    await admitted(ports)
    await expect_nothing_ready(ports)
    await ports.ledger.set_safety_stop(None)
    await claimed(ports, "running")
    await claimed(ports)


async def the_lead_can_be_taken_again_once_given_up(ports: StoragePorts) -> None:
    await ports.ledger.resign()
    for _ in range(2):
        expect("taking the lead", await ports.ledger.lead(), True)
        await ports.ledger.resign()


async def _later(ports: StoragePorts, run_id: str) -> float:
    return (await snapshot_of(ports, run_id)).run.updated_at + FOREVER


async def expiry_deletes_only_what_had_settled_by_then(ports: StoragePorts) -> None:
    for name in ("settled", "paused", "running", "mixed"):
        await submitted(ports, name, name)
    await (await claimed(ports, "settled")).append("success")
    await (await claimed(ports, "paused")).append("paused")
    await claimed(ports, "running")
    await (await claimed(ports, "mixed")).append("error")
    await submitted(ports, "queued", "mixed")
    await started(ports, "callers", "callers", "success")
    settled = await snapshot_of(ports, "settled")
    expect("too early", await ports.store.expire(settled.run.updated_at - 1), 0)
    expect("the number deleted", await ports.store.expire(await _later(ports, "settled")), 1)
    left = [snapshot.run.run_id for snapshot in await ports.ledger.scan(None, limit=9)]
    expect("the runs left", left, ["callers", "queued", "mixed", "running", "paused"])
    expect("the deleted log", await ports.store.tail("settled"), None)


async def expiry_takes_subagents_along_once_none_is_running(ports: StoragePorts) -> None:
    await submitted(ports)
    parent = await claimed(ports)
    child = await subagent(ports, "child")
    await parent.append("error")
    later = await _later(ports, "run")
    expect("while it runs", await ports.store.expire(later), 0)
    await child.append("paused")
    expect("once it has paused", await ports.store.expire(later), 1)
    expect("the subagent", await ports.ledger.snapshot("child"), None)


async def expiry_reaches_every_conversation(ports: StoragePorts) -> None:
    names = [str(n) for n in range(120)]
    await together(*(submitted(ports, name, name) for name in names))
    await together(*(ports.ledger.request(name, "abort") for name in names))
    expect("the number deleted", await ports.store.expire(await _later(ports, "0")), 120)
