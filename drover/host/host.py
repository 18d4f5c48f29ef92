"""`Host`."""

from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route, WebSocketRoute

from drover.api.openapi import document
from drover.facade.options import Services, require
from drover.host.access import Access, Authenticate
from drover.host.application import Application, registry_of
from drover.host.assembly import Blueprint
from drover.host.databases import open_storage
from drover.host.health import health_routes
from drover.host.lifecycle import Lifecycle
from drover.host.metrics import Metrics
from drover.host.routes import EXCEPTION_HANDLERS, api_routes
from drover.host.service import Service
from drover.host.settings import HostSettings
from drover.host.signals import overhearing, stop_the_server
from drover.host.state_sockets import MayWriteState, StateSockets
from drover.host.timing import timed
from drover.host.worker import OptionsFor, RunOptions
from drover.inspector.pages import page_routes
from drover.state.state import State
from drover.storage.memory import MemoryStorage
from drover.storage.storage import Storage
from drover_effect import AdmissionQuotas, AgentRegistry, AgentSpec, ConfigError


class Host:
    """Accepts work over HTTP, and sees that it settles. Nothing opens until its lifespan runs.

    Args:
        agents: The agents that submissions may name.
        storage: By default, the database that the setting `db` names.
        settings: By default, read from the environment.
        run_options: Options for every run, or a function from a `Submitted` to them.
        authenticate: A function from a request to its `Caller`. Without it, `api_token` is needed.
        services: For tools. A `Stack` is opened once, for the host's life.
        state: What each conversation has one of, for its tools and over a WebSocket.
        may_write_state: From a `Caller` and a conversation's id to whether they may change it.
        public_agents: The ids that the role `user` may submit to. By default, those that are no
            other agent's subagent, or all if `agents` is a registry of your own.

    Attributes:
        app: The ASGI app. Serve it, or mount it and pass `lifespan` to the outer app.
    """

    def __init__(
        self,
        agents: AgentRegistry | Mapping[str, AgentSpec[Any, Any]],
        *,
        storage: Storage | None = None,
        settings: HostSettings | None = None,
        run_options: OptionsFor | RunOptions | None = None,
        authenticate: Authenticate | None = None,
        services: Services | None = None,
        state: State[Any] | None = None,
        may_write_state: MayWriteState | None = None,
        public_agents: Collection[str] | None = None,
    ) -> None:
        given = Application(
            registry_of(agents),
            run_options,
            authenticate,
            services,
            state,
            may_write_state,
            public_agents,
        )
        require("storage", storage, Storage, "a Storage, such as SqliteStorage(path)")
        require("settings", settings, HostSettings, "a HostSettings")
        self._may_write_state = may_write_state
        self.settings = settings = settings or HostSettings()
        token = settings.api_token and settings.api_token.get_secret_value()
        self._access = Access(token or None, authenticate, origins=settings.origins)
        self._metrics = metrics = Metrics()
        used = storage or _storage_for(settings)
        self._blueprint = blueprint = Blueprint(
            settings,
            given.agents,
            timed(used, metrics.write_seconds, metrics.write_failures),
            None if storage else used.close,
            run_options,
            services,
            metrics.count,
            state,
        )
        quotas = AdmissionQuotas(**settings.quotas.model_dump())
        self._service = Service(blueprint.storage, blueprint.agents, quotas, given.open_to_users())
        self._is_running = False
        self.app = Starlette(exception_handlers=EXCEPTION_HANDLERS, lifespan=self.lifespan)
        self._renew()

    @asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """Start the host on entering, and shut it down on leaving: `FastAPI(lifespan=...)`."""
        async with self._running(stop_the_server) as life:
            with overhearing(life.stop):
                yield

    @asynccontextmanager
    async def _running(self, on_failure: Callable[[], None]) -> AsyncIterator[Lifecycle]:
        if self._is_running:
            raise ConfigError("This host's lifespan is running already.")
        self._is_running = True
        try:
            life = self._renew()
            async with life.running(on_failure):
                yield life
        finally:
            self._is_running = False

    def _renew(self) -> Lifecycle:
        """Point the app at a new life, so that a host can start again, as it does under tests."""
        life, roles = Lifecycle(self._blueprint, self._service), self.settings.roles
        routes: list[BaseRoute] = [*health_routes(life), self._metrics.route(life, self._access)]
        if roles & {"api", "operator"}:
            routes.append(Route("/openapi.json", _openapi))
            routes[:0] = api_routes(
                self._service,
                self._access,
                life.live,
                max_body_bytes=self.settings.max_body_bytes,
                admission="api" in roles,
                operator="operator" in roles,
            )
            if life.hub:
                sockets = StateSockets(life.hub, self._service, self._access, self._may_write_state)
                life.on_stop.append(sockets.close_all)
                routes.append(WebSocketRoute("/v1/conversations/{id}/state", sockets.serve))
        if "operator" in roles:
            routes += page_routes()
        self.app.router.routes[:] = routes
        return life


def _storage_for(settings: HostSettings) -> Storage:
    if settings.db:
        db = settings.db.get_secret_value()
        return open_storage(db, schema=settings.db_schema, lease=settings.lease_seconds)
    if settings.deployment_class == "E":
        return MemoryStorage()
    raise ConfigError(
        "The host has no database. Give --db, DROVER_DB or storage=. "
        "To keep runs only in memory, set deployment_class to E."
    )


_document = cache(document)


async def _openapi(_: Request) -> Response:
    return JSONResponse(_document())
