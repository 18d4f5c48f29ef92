"""The `WakeScheduler` port, within one process."""

import anyio

from drover.concurrency.notifier import Notifier


class LocalWake:
    """Other processes get no hint, and learn of changes from their scans."""

    def __init__(self) -> None:
        self._hints = 0
        self._hinted = Notifier()

    async def notify(self) -> None:
        self._hints += 1
        self._hinted.notify()

    async def wait(self, timeout: float) -> None:
        seen = self._hints
        with anyio.move_on_after(timeout):
            await self._hinted.wait(lambda: self._hints != seen)
