"""The duties that come with a `parent_run_id`."""

from drover.testing.conformance.attempts import snapshot_of, started, subagent
from drover.testing.conformance.checks import expect, refused
from drover_effect import ConversationBusyError, StoragePorts


async def a_subagent_knows_its_parent(ports: StoragePorts) -> None:
    await started(ports)
    await (await subagent(ports, "child", status="paused")).successor().resume("success")
    expect("the top's parent", (await snapshot_of(ports)).run.parent_run_id, None)
    expect("the child's parent", (await snapshot_of(ports, "child")).run.parent_run_id, "run")


async def only_a_scan_of_its_conversation_finds_a_subagent(ports: StoragePorts) -> None:
    await started(ports, status="paused")
    await subagent(ports, "child", status="paused")
    for conversation_id, run_id in ((None, "run"), ("c", "run"), ("child", "child")):
        found = await ports.ledger.scan(None, conversation_id=conversation_id, limit=1)
        found += await ports.ledger.scan(["paused"], conversation_id=conversation_id, limit=1)
        expect("the runs", [snapshot.run.run_id for snapshot in found], [run_id, run_id])


async def subagents_are_deleted_with_their_parent(ports: StoragePorts) -> None:
    await started(ports, status="success")
    await started(ports, "other", "other")
    kept = await subagent(ports, "kept", "other")
    await subagent(ports, "child", status="success")
    await subagent(ports, "grandchild", "child", "error")
    expect("the delete", await ports.store.delete("c"), True)
    for name in ("child", "grandchild"):
        expect(f"the {name}", await ports.ledger.snapshot(name), None)
        expect(f"the {name}'s tail", await ports.store.tail(name), None)
    await kept.expect_stored("running")


async def a_running_subagent_prevents_its_parents_deletion(ports: StoragePorts) -> None:
    top, child = await started(ports, status="paused"), await subagent(ports, "child")
    await refused("the delete", ConversationBusyError, ports.store.delete("c", True))
    await top.expect_stored("paused")
    await child.append("paused")
    expect("the delete once it has paused", await ports.store.delete("c", True), True)
