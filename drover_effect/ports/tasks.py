"""The port that runs work side by side."""

from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Protocol

Job = Callable[[], Coroutine[Any, Any, None]]


class Tasks(Protocol):
    """A task group, as the run's event loop best provides one.

    A closing asyncio loop cancels every ordinary task at once, in the middle of a payment if
    need be. Going through this port lets an adapter keep tools running until the run has paused.
    """

    async def run_all(self, jobs: Sequence[Job]) -> None:
        """Run each job in a task of its own, and wait for all. Jobs handle their own errors.

        Cancelling this cancels the jobs, and waits for them to clean up.
        """
