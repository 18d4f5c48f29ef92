"""One life of a host: its root task, with the ten gates of start-up and nine steps of shutdown."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from typing import Literal

import anyio
from anyio.abc import TaskGroup

from drover.host.assembly import Blueprint, layers
from drover.host.classes import class_of, require_compatible
from drover.host.flushing import flush_telemetry
from drover.host.live import Live
from drover.host.reconciler import reconcile
from drover.host.service import Service
from drover.host.state_hub import StateHub
from drover_effect import Claim, DroverError, Scheduler, StorageError, StoragePorts

log = logging.getLogger("drover.host")

Phase = Literal["new", "starting", "ready", "stopping", "failed"]

REFUSALS: dict[Phase, str] = {
    "new": "The host's lifespan is not running. Pass lifespan=host.lifespan to your app.",
    "starting": "The host is starting.",
    "stopping": "The host is shutting down.",
    "failed": "The host has failed. See its log.",
}

_NOBODY = "drover-probe"
_SELF_CHECK_SECONDS = 30
_LAST_WRITES_SECONDS = 3
_CLOSING_SECONDS = 30  # For all of the user's layers, each of which has a bound of its own.


class Lifecycle:
    """Correctness never rests on these steps: the process may be killed between any two."""

    def __init__(self, blueprint: Blueprint, service: Service) -> None:
        self.blueprint = blueprint
        self.live = Live()
        self.scheduler: Scheduler | None = None
        self.generation: int | None = None
        self.on_stop: list[Callable[[], None]] = []
        self.hub = blueprint.state and StateHub(
            blueprint.state.definition, blueprint.storage.ports.states
        )
        self._service = service
        self._failure: Exception | None = None
        self._enter("new")

    @asynccontextmanager
    async def running(self, on_failure: Callable[[], None]) -> AsyncIterator[None]:
        """Enters once the host is ready. A failure of the root task is raised on leaving."""
        self._on_failure = on_failure
        self._started, self._stopping = anyio.Event(), anyio.Event()
        self._drained, self._unused = anyio.Event(), anyio.Event()
        self._scheduler_ended, self._drain = anyio.Event(), anyio.CancelScope()
        self._enter("starting")
        body_error: BaseException | None = None
        async with anyio.create_task_group() as root:
            root.start_soon(self._root, name="drover host")
            try:
                await self._started.wait()
                if not self._failure:
                    yield
            except (Exception, SystemExit) as error:
                body_error = error  # Kept from the task group, which would wrap it.
            finally:
                self.stop()
                self._unused.set()
        if raised := body_error or self._failure:
            raise raised

    def stop(self) -> None:
        """Begin to shut down. The resources stay open until `running` is left."""
        if self._stopping.is_set():
            return
        _step(1, "fail readiness and stop admission")
        self._enter("failed" if self._failure else "stopping")
        self.live.close()
        for callback in self.on_stop:
            callback()
        self._stopping.set()

    def hurry(self) -> None:
        """Shut down with no drain window."""
        self.stop()
        self._drain.cancel()

    async def drained(self) -> None:
        """Wait until a shutdown has left no run under way."""
        await self._drained.wait()

    async def _root(self) -> None:
        with anyio.CancelScope() as self._life:
            try:
                await self._live_in_layers()
            except Exception as error:
                self._fail(error)
            finally:
                self._drained.set()
                self._started.set()
            _step(8, "flush telemetry")
            await flush_telemetry()
            _step(9, "exit")

    async def _live_in_layers(self) -> None:
        _gate(1, "decode the configuration")  # Once, when the host was made.
        _gate(2, "build the layers")
        async with layers(self.blueprint, self.live).open(
            release_timeout=_CLOSING_SECONDS
        ) as built:
            if Scheduler in built:
                self.scheduler = built[Scheduler]
            await self._join_storage()
            hub = self.hub.running() if self.hub else nullcontext()
            async with hub, anyio.create_task_group() as tasks:
                await self._begin_work(tasks)
                await self._stopping.wait()
                await self._end_work(tasks)
            self._drained.set()
            await self._unused.wait()  # Requests under way may still read.
            _step(7, "close the layers")

    async def _join_storage(self) -> None:
        settings, storage = self.blueprint.settings, self.blueprint.storage
        _gate(3, "connect to the storage")
        await storage.ports.store.tail(_NOBODY)
        _gate(4, "verify the stored schema")
        await storage.ports.ledger.deployment()
        await storage.ports.ledger.backlog()
        _gate(5, "verify the adapter and the class")
        require_compatible(storage, settings.deployment_class)
        await try_writing(storage.ports)  # Before the scheduler can stumble on a read-only one.
        _gate(6, "join the deployment")
        self.generation = (await storage.ports.ledger.join(settings.deployment_name)).generation

    async def _begin_work(self, tasks: TaskGroup) -> None:
        settings, storage = self.blueprint.settings, self.blueprint.storage
        _gate(7, "start the scheduler and the reconciler")
        self._life.shield = True  # There may be runs from here on, so even a cancellation drains.
        tasks.start_soon(self._schedule)
        if "reconciler" in settings.roles:
            tasks.start_soon(self._reconcile)
        _gate(8, "check itself")
        try:
            await self._check_itself()
        except Exception as error:
            self._fail(error)
        if not self._stopping.is_set():
            _gate(9, "enable admission")
            self._enter("ready")
            roles = ", ".join(sorted(settings.roles))
            _gate(10, f"ready, as class {class_of(storage)}, with the roles {roles}")
        self._started.set()

    async def _check_itself(self) -> None:
        with anyio.move_on_after(_SELF_CHECK_SECONDS) as waiting:
            while self.scheduler and not (self.scheduler.scanned_at or self._stopping.is_set()):
                await anyio.sleep(0.005)
        if waiting.cancelled_caught:
            raise StorageError(f"The scheduler could not scan within {_SELF_CHECK_SECONDS} s.")

    async def _end_work(self, tasks: TaskGroup) -> None:
        scheduler = self.scheduler
        _step(2, "stop claiming")
        if scheduler:
            scheduler.stop_claiming()
        _step(3, "ask runs to reach a safe point")
        if scheduler:
            scheduler.give_way()
        _step(4, "drain, renewing claims")
        self._drain.deadline = anyio.current_time() + self.blueprint.settings.drain_seconds
        with self._drain:
            await self._scheduler_ended.wait()
        _step(5, "commit what is ready")
        if scheduler and not self._scheduler_ended.is_set():
            if scheduler.active:
                log.warning(
                    "Cutting off %d runs that did not reach a safe point.", scheduler.active
                )
            scheduler.abandon()
            with anyio.move_on_after(_LAST_WRITES_SECONDS):
                await self._scheduler_ended.wait()
        _step(6, "release what is still claimed")
        tasks.cancel_scope.cancel()

    async def _schedule(self) -> None:
        try:
            if self.scheduler:
                await self.scheduler.run()
        except Exception as error:
            self._fail(error)
        finally:
            self._scheduler_ended.set()

    async def _reconcile(self) -> None:
        try:
            await reconcile(self.blueprint.storage.ports, self.blueprint.settings)
        except Exception as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        while isinstance(error, ExceptionGroup) and len(error.exceptions) == 1:
            error = error.exceptions[0]
        if self._failure or self.phase == "ready":  # Otherwise it is about to be raised.
            trace = None if isinstance(error, DroverError) else error
            log.error(
                "The host has failed: %s", type(error).__name__ if trace else error, exc_info=trace
            )
        was_ready = self.phase == "ready"
        self._failure = self._failure or error
        self._enter("failed")
        self.stop()
        if was_ready:
            self._on_failure()

    def _enter(self, phase: Phase) -> None:
        self.phase = phase
        self._service.refusal = REFUSALS.get(phase)


async def try_writing(ports: StoragePorts) -> None:
    """A transaction that changes nothing, since nobody holds this claim."""
    await ports.ledger.tally(Claim(_NOBODY, _NOBODY, None), 0, 0)


def _gate(number: int, what: str) -> None:
    log.info("Start-up %d/10: %s", number, what)


def _step(number: int, what: str) -> None:
    log.info("Shutdown %d/9: %s", number, what)
