"""The layers that an incarnation is made of."""

import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

import httpx

from drover.cloudflare.adapters import ConsoleObserver, ObjectAlarm, WorkerClock
from drover.cloudflare.alarms import Shifts
from drover.cloudflare.platform.fetch import FetchTransport
from drover.cloudflare.platform.inline import Inline
from drover.cloudflare.platform.loop import this_loop
from drover.cloudflare.platform.storage import ObjectDatabase
from drover.cloudflare.ports import Alarm, Bindings, Clock, Fetch, Incarnation, Observer
from drover.cloudflare.settings import Settings
from drover.host.application import Application, opened, with_state
from drover.host.hooks import call_hook
from drover.host.live import Live
from drover.host.worker import Worker
from drover.models.http.pool import Pool
from drover.storage.sql import sql_ports
from drover.storage.sql.database import Database
from drover.storage.sql.owners import LocalOwners
from drover.storage.storage import Storage
from drover_effect import ConfigError, Context, Layer, RunResult, Stack

log = logging.getLogger("drover.host")


@contextlib.asynccontextmanager
async def assembled(
    application: Application, bindings: Bindings, settings: Settings, incarnation: Incarnation
) -> AsyncIterator[Context]:
    """The user's layers are built first, and what they provide replaces the platform's."""
    given = await call_hook(Inline(), bindings, incarnation) if callable(bindings) else bindings
    here = Layer.value(Incarnation, incarnation)
    async with opened(application.services) as services, stack_of(given).add(here).open() as bound:
        stack = Stack.of(
            Layer.value(Application, application),
            Layer.value(Settings, settings),
            Layer.value(Context, with_state(services | bound, application.state)),
            Layer.value(Live, Live()),
            Layer.value(Clock, WorkerClock()),
            *map(Layer.of, _FACTORIES),
            *_values(bound),
        )
        async with stack.open() as built:
            (await Pool.of_this_loop()).use(built[Fetch])  # Each incarnation has its own loop.
            yield built


def stack_of(bound: object) -> Stack[Any]:
    match bound:
        case Stack():
            return bound
        case Layer():
            return Stack.of(bound)
        case Mapping() | Context():
            return Stack.of(*_values(bound))
    raise ConfigError(
        "bindings must be {type: value}, a Layer, a Stack, or a function that gives one of those; "
        f"not {type(bound).__name__}."
    )


def _values(services: Mapping[Any, object] | Context) -> list[Layer[Any, Any]]:
    return [Layer.value(key, value) for key, value in services.items()]


def _database(incarnation: Incarnation, clock: Clock) -> Database:
    return ObjectDatabase(incarnation.state.storage, now=clock.now)


def _storage(database: Database) -> Storage:
    """An object is alone with its data, so the claims of earlier incarnations have lapsed."""
    return Storage(sql_ports(database, LocalOwners()))


def _alarm(incarnation: Incarnation) -> Alarm:
    return ObjectAlarm(incarnation.state.storage)


def _fetch() -> Fetch:
    return FetchTransport()


def _client(fetch: Fetch) -> httpx.AsyncClient:
    return httpx.AsyncClient(transport=fetch)


def _observer(incarnation: Incarnation) -> Observer:
    return ConsoleObserver(incarnation)


def _worker(
    application: Application,
    storage: Storage,
    live: Live,
    services: Context,
    client: httpx.AsyncClient,
    observer: Observer,
) -> Worker:
    def observe(result: RunResult[Any]) -> None:
        if this_loop().is_dead:  # Its tasks are being cleared away. The run goes on elsewhere.
            return
        try:
            observer.attempt_ended(result)
        except Exception:
            log.exception("The observer failed.")

    return Worker(
        storage,
        application.agents,
        live,
        run_options=application.run_options,
        services=Context({httpx.AsyncClient: client}) | services,
        on_result=observe,
        blocking=Inline(),
    )


def _shifts(
    storage: Storage, worker: Worker, alarm: Alarm, clock: Clock, settings: Settings
) -> Shifts:
    return Shifts(storage.ports, worker.perform, alarm, clock, is_stopped=settings.is_stopped)


_FACTORIES: list[Callable[..., Any]] = [
    _database,
    _storage,
    _alarm,
    _fetch,
    _client,
    _observer,
    _worker,
    _shifts,
]
