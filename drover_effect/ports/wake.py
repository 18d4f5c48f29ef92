"""The port that hints at new work."""

from typing import Protocol


class WakeScheduler(Protocol):
    """A hint may be dropped, merged or repeated, so whoever waits also scans the ledger."""

    async def notify(self) -> None:
        """Say that the ledger may have something new."""

    async def wait(self, timeout: float) -> None:
        """Return on a hint, or after `timeout` seconds."""
