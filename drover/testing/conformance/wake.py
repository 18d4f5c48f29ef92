"""The duties of a `WakeScheduler`. Any one hint may be dropped, so few can be checked."""

import anyio

from drover.testing.conformance.checks import FOREVER, promptly
from drover_effect import StoragePorts


async def a_wait_ends_at_its_timeout(ports: StoragePorts) -> None:
    with promptly("a wait with no hint"):
        await ports.wake.wait(0.02)


async def a_hint_needs_no_waiter(ports: StoragePorts) -> None:
    with promptly("hints that nobody waits for"):
        for _ in range(100):
            await ports.wake.notify()


async def repeated_hints_end_a_wait(ports: StoragePorts) -> None:
    async def keep_hinting() -> None:
        while True:
            await ports.wake.notify()
            await anyio.sleep(0.01)

    with promptly("a wait among hints"):
        async with anyio.create_task_group() as group:
            group.start_soon(keep_hinting)
            await ports.wake.wait(FOREVER)
            group.cancel_scope.cancel()
