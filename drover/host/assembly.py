"""The layers that a running host is made of."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any

import anyio.to_thread

from drover.facade.options import Services
from drover.host.application import opened, with_state
from drover.host.live import Live
from drover.host.settings import HostSettings
from drover.host.worker import OptionsFor, RunOptions, Worker
from drover.state import State
from drover.storage.storage import Storage
from drover_effect import AgentRegistry, Context, Layer, RunResult, Scheduler, Stack


@dataclass(frozen=True, slots=True)
class Blueprint:
    """What a host was given, checked. `close` releases a storage that the host itself opened."""

    settings: HostSettings
    agents: AgentRegistry
    storage: Storage
    close: Callable[[], None] | None
    run_options: OptionsFor | RunOptions | None
    services: Services | None
    on_result: Callable[[RunResult[Any]], None]
    state: State[Any] | None = None


def layers(blueprint: Blueprint, live: Live) -> Stack[Any]:
    """Only a worker has a scheduler, or opens the user's services."""
    given = Stack().add(Layer.value(Blueprint, blueprint)).add(Layer.value(Live, live))
    base = given.add(Layer.of(_storage))
    if "worker" not in blueprint.settings.roles:
        return base
    return base.add(Layer.of(_services)).add(Layer.of(_scheduler))


async def _storage(blueprint: Blueprint) -> AsyncIterator[Storage]:
    yield blueprint.storage
    if blueprint.close:
        await anyio.to_thread.run_sync(blueprint.close, abandon_on_cancel=True)


async def _services(blueprint: Blueprint) -> AsyncIterator[Context]:
    async with opened(blueprint.services) as services:
        yield with_state(services, blueprint.state)


def _scheduler(blueprint: Blueprint, storage: Storage, live: Live, services: Context) -> Scheduler:
    worker = Worker(
        storage,
        blueprint.agents,
        live,
        run_options=blueprint.run_options,
        services=services,
        on_result=blueprint.on_result,
    )
    return Scheduler(storage.ports, worker.perform, workers=blueprint.settings.workers)
