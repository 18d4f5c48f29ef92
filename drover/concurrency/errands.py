"""Handing work to another thread in bundles.

Each crossing costs a system call and a fight for the interpreter's lock. So all the jobs that one
pass of an event loop brings cross together, and their outcomes come back together.
"""

import asyncio
import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import anyio

from drover.concurrency.notifier import Notifier, in_trio

Job = TypeVar("Job")

Report = Callable[[list[Any]], None]
"""Takes a value or an exception for each job, in order, on any thread."""


@dataclass(slots=True)
class _Bundle:
    jobs: list[Any] = field(default_factory=list)
    outcomes: list[Any] = field(default_factory=list)
    returned: Notifier = field(default_factory=Notifier)

    def is_back(self) -> bool:
        return bool(self.outcomes)


class Errands(Generic[Job]):
    """`send` starts a list of jobs elsewhere. They cannot be called back, so none is cancelled."""

    def __init__(self, send: Callable[[list[Job], Report], None]) -> None:
        self._send = send
        self._filling: dict[object, _Bundle] = {}

    async def run(self, job: Job) -> Any:
        """The job's outcome. If the caller is cancelled, that takes effect only afterwards."""
        bundle = self._bundle()
        place = len(bundle.jobs)
        bundle.jobs.append(job)
        try:
            await bundle.returned.wait(bundle.is_back)
        except anyio.get_cancelled_exc_class():
            await _wait_out(bundle)
        if isinstance(outcome := bundle.outcomes[place], Exception):
            raise outcome
        return outcome

    def _bundle(self) -> _Bundle:
        loop, soon, soon_from_afar = _this_loop()
        if loop in self._filling:
            return self._filling[loop]
        bundle = self._filling[loop] = _Bundle()

        def report(outcomes: list[Any]) -> None:
            bundle.outcomes = outcomes
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                soon_from_afar(bundle.returned.notify)

        def send() -> None:
            del self._filling[loop]
            try:
                self._send(bundle.jobs, report)
            except RuntimeError as error:  # No thread could be started.
                report([error] * len(bundle.jobs))

        soon(send)
        return bundle


async def _wait_out(bundle: _Bundle) -> None:
    """Go on waiting though cancelled, and leave the cancellation for the next `await`."""
    by_scope = anyio.current_effective_deadline() == -math.inf  # Then it comes again by itself.
    with anyio.CancelScope(shield=True):
        while not bundle.is_back():
            with contextlib.suppress(asyncio.CancelledError):  # `Task.cancel` passes a shield.
                await bundle.returned.wait(bundle.is_back)
    if not by_scope and (task := asyncio.current_task()):
        task.uncancel()
        task.cancel()


_Soon = Callable[[Callable[[], None]], object]


def _this_loop() -> tuple[object, _Soon, _Soon]:
    """The running loop, and how to have it call something: from its own thread, and from others."""
    if in_trio():
        import trio

        token = trio.lowlevel.current_trio_token()
        return token, token.run_sync_soon, token.run_sync_soon
    loop = asyncio.get_running_loop()
    return loop, loop.call_soon, loop.call_soon_threadsafe
