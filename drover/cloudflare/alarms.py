"""Work that only an alarm drives: while any is owed, an alarm is stored."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import anyio

from drover.cloudflare.ports import Alarm, Clock
from drover.concurrency.notifier import Notifier
from drover_effect import Duty, RunResult, Scheduler, StoragePorts

WATCH_SECONDS = 1.0
"""An alarm does not ring while the last is being handled, so this need not be renewed."""

_SHIFT_SECONDS = 600.0  # A handler is ended after 15 minutes. The rest is for running tools.
_STOPPED_SECONDS = 30.0


class Shifts:
    """Each alarm begins a shift, which lasts until no run can move. The ledger says what to do,
    so an alarm that is doubled, early or late does no harm."""

    def __init__(
        self,
        ports: StoragePorts,
        perform: Callable[[Duty], Awaitable[RunResult[Any]]],
        alarm: Alarm,
        clock: Clock,
        *,
        is_stopped: bool = False,
        shift_seconds: float = _SHIFT_SECONDS,
    ) -> None:
        self._ports = ports
        self._perform = perform
        self._alarm = alarm
        self._clock = clock
        self._is_stopped = is_stopped
        self._shift_seconds = shift_seconds
        self._turn = anyio.Lock()
        self._changes_open = 0
        self._has_news = False
        self._changed = Notifier()

    @contextlib.asynccontextmanager
    async def changing(self) -> AsyncIterator[None]:
        """Around whatever may make work. The alarm comes first, so no crash leaves work without."""
        self._changes_open += 1
        try:
            await self._alarm.set(self._clock.now())
            yield
        finally:
            self._changes_open -= 1
            self._has_news = True
            self._changed.notify()

    async def ensure_alarm(self) -> None:
        """For data that has lost its alarm, as by a copy or by code that would not load."""
        if await self._has_work():
            await self._alarm.set(self._clock.now())

    async def work(self) -> None:
        async with self._turn:
            if self._is_stopped:  # The setting can be lifted without this object being told.
                return await self._finish(again_in=_STOPPED_SECONDS)
            await self._alarm.set(self._clock.now() + WATCH_SECONDS)
            await self._work_until(anyio.current_time() + self._shift_seconds)
            return await self._finish(again_in=WATCH_SECONDS)

    async def _work_until(self, deadline: float) -> None:
        self._has_news = True
        while self._has_news and anyio.current_time() < deadline:
            self._has_news = False
            if await self._has_work():
                await self._schedule(deadline)
            # An alarm often rings before the change that set it has been written.
            with anyio.CancelScope(deadline=deadline):
                await self._changed.wait(lambda: self._has_news or not self._changes_open)

    async def _schedule(self, deadline: float) -> None:
        scheduler = Scheduler(self._ports, self._perform)

        async def end_the_shift() -> None:
            await anyio.sleep_until(deadline)
            scheduler.stop_claiming()
            scheduler.give_way()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(end_the_shift)
            await scheduler.run(until_idle=True)
            tasks.cancel_scope.cancel()

    async def _finish(self, again_in: float) -> None:
        self._has_news = False
        if await self._has_work() or self._changes_open or self._has_news:
            await self._alarm.set(self._clock.now() + again_in)
        else:
            await self._alarm.clear()

    async def _has_work(self) -> bool:
        """There is one conversation here, so nothing moves while one of its runs is paused."""
        ledger = self._ports.ledger
        return (
            bool(await ledger.scan(["queued", "running"], limit=1))
            and not await ledger.scan(["paused"], limit=1)
            and (await ledger.deployment()).safety_stop is None
        )
