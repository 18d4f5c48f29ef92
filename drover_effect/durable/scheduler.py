"""Claiming submissions as they become ready, and seeing each attempt to its end."""

import time
from collections.abc import Awaitable, Callable
from typing import Any

import anyio
from anyio.abc import TaskGroup

from drover_effect.domain.errors import StaleGenerationError, StorageError
from drover_effect.domain.results import RunResult
from drover_effect.domain.validation import log
from drover_effect.durable.duty import Duty
from drover_effect.durable.heartbeat import heartbeat
from drover_effect.durable.ports import StoragePorts
from drover_effect.durable.stored_log import StoredLog, storage_faults

Perform = Callable[[Duty], Awaitable[RunResult[Any]]]

_UPKEEP_SECONDS = 1.0
_BETWEEN_BEATS_SECONDS = 0.02  # Every admission is a hint, and most are none of its concern.
_SUSPECT_AFTER = 3
_SUSPECTS_APART_SECONDS = 5.0


class Scheduler:
    """Works through a ledger's queue, on one event loop. Call its methods on that loop.

    Attributes:
        scanned_at: When it last had an answer from the ledger, in seconds since the epoch.
        safety_stop: As it last saw it.
    """

    def __init__(
        self,
        ports: StoragePorts,
        perform: Perform,
        *,
        workers: int = 100,
        scan_seconds: float = 0.1,
    ) -> None:
        self.is_leading = False
        self.scanned_at: float | None = None
        self.safety_stop: str | None = None
        self._ports = ports
        self._perform = perform
        self._workers = workers
        self._scan_seconds = scan_seconds
        self._duties: dict[StoredLog, Duty] = {}
        self._is_claiming = True
        self._is_failing = False
        self._upkeep_at = 0.0
        self._changed: anyio.Event | None = None
        self._suspects = anyio.Lock()
        self._last_suspect: anyio.Event | None = None

    @property
    def active(self) -> int:
        """Attempts under way."""
        return len(self._duties)

    async def run(self, *, until_idle: bool = False) -> None:
        """Return after `stop_claiming`, or with `until_idle` when nothing is ready or under way.

        Where storage allows one scheduler, the others stand by. Raises `StaleGenerationError`.
        """
        stale, self._upkeep_at = None, 0.0
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._listen)
                tasks.start_soon(self._beat)
                try:
                    await self._work(tasks, until_idle)
                except StaleGenerationError as error:
                    stale = error
                tasks.cancel_scope.cancel()
        finally:
            if self.is_leading:
                self.is_leading = False
                with anyio.CancelScope(shield=True):
                    await self._ports.ledger.resign()
        if stale:
            raise stale

    def stop_claiming(self) -> None:
        self._is_claiming = False
        self._nudge()

    def give_way(self) -> None:
        """Have each run stop at its next safe point, and go back in the queue."""
        for duty in self._duties.values():
            duty.give_way()

    def abandon(self) -> None:
        """The same, without waiting for running tools."""
        for duty in self._duties.values():
            duty.give_way(at_once=True)

    async def _work(self, tasks: TaskGroup, until_idle: bool) -> None:
        while self._is_claiming or self._duties:
            changed = self._changed = anyio.Event()
            was_idle = not self._duties
            if self._is_claiming:
                await self._scan(tasks)
            if until_idle and was_idle and not self._duties:
                return
            if self._is_claiming or self._duties:
                await changed.wait()

    async def _scan(self, tasks: TaskGroup) -> None:
        """A storage fault is left for the next scan."""
        try:
            with storage_faults():
                if anyio.current_time() >= self._upkeep_at:
                    await self._upkeep()
                if self.is_leading and (room := self._workers - self.active):
                    await self._claim(tasks, room)
        except StaleGenerationError:
            raise
        except StorageError as error:
            if not self._is_failing:
                log.error("The scheduler cannot reach its storage: %s", error, exc_info=error)
            self._is_failing = True
            await anyio.sleep(self._scan_seconds)
        else:
            self.scanned_at, self._is_failing = time.time(), False

    async def _upkeep(self) -> None:
        """The first of these is the recovery pass."""
        ledger = self._ports.ledger
        self.is_leading = self.is_leading or await ledger.lead()
        self.safety_stop = (await ledger.deployment()).safety_stop
        if self.safety_stop is not None:
            self.give_way()
        if self.is_leading:
            await ledger.recover()
        self._upkeep_at = anyio.current_time() + _UPKEEP_SECONDS

    async def _claim(self, tasks: TaskGroup, room: int) -> None:
        for assignment in await self._ports.ledger.claim_next(room, self._ports.lease):
            duty = Duty(self._ports, assignment)
            if not self._is_claiming:  # The request came while this was being claimed.
                duty.give_way()
            self._duties[duty.log] = duty
            tasks.start_soon(self._see_through, duty)

    async def _see_through(self, duty: Duty) -> None:
        try:
            try:
                await duty.carry_out(self._perform, self._await_turn)
            except Exception as error:
                log.error("An attempt at run %r failed", duty.run.run_id, exc_info=error)
            finally:
                duty.has_ended.set()
            await duty.back_off()
        finally:
            if duty.log.claim:
                await duty.log.close()
                self._upkeep_at = 0.0
            del self._duties[duty.log]
            self._nudge()

    async def _await_turn(self, duty: Duty) -> None:
        """Runs that keep failing start apart. One may be what kills the process each time, and
        the others should not use up their attempts beside it. The gap doubles with each failure,
        since the run before may be innocent and only slow."""
        if duty.failures >= _SUSPECT_AFTER:
            gap = _SUSPECTS_APART_SECONDS * 2 ** (duty.failures - _SUSPECT_AFTER)
            with duty.control.cut_by_any_stop():
                async with self._suspects:
                    if self._last_suspect:
                        with anyio.move_on_after(gap):
                            await self._last_suspect.wait()
                    self._last_suspect = duty.has_ended

    async def _listen(self) -> None:
        while True:
            await self._ports.wake.wait(self._scan_seconds)
            self._nudge()

    async def _beat(self) -> None:
        while True:
            await heartbeat(self._ports, self._duties)
            await anyio.sleep(_BETWEEN_BEATS_SECONDS)

    def _nudge(self) -> None:
        if self._changed:
            self._changed.set()
