"""A run's options: checked and copied at the call, and turned into a `Run` on its loop."""

import logging
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from drover.facade.launch import Launch
from drover.facade.placement import Place
from drover.facade.signal import AbortSignal
from drover.facade.threads import Threads, substitute
from drover.models.aliases import AliasEntry, routes_for
from drover.sandbox.files import FileSandbox
from drover.storage.storage import Storage
from drover_effect import (
    NO_HOOKS,
    AgentRegistry,
    AgentSpec,
    Blocking,
    ConfigError,
    Context,
    Control,
    DroverError,
    Event,
    Journal,
    Kit,
    OnApproval,
    Opening,
    Plugin,
    Route,
    Run,
    RunContext,
    RunResult,
    RunState,
    Sandbox,
    Stack,
    StoredLog,
    Supplier,
    Tasks,
    attempt,
    never_begin,
    perform,
    require_plugins,
    storable_meta,
)

Services = Mapping[Any, object] | Context | Stack[Any]

log = logging.getLogger("drover")

_NO_SERVICES = Context()
_FILES_ONLY = FileSandbox()
_KINDS: dict[str, tuple[Any, str]] = {
    "storage": (Storage, "a Storage, such as SqliteStorage(path)"),
    "cwd": ((str, os.PathLike), "a path"),
    "env": (Mapping, "a mapping"),
    "meta": (Mapping, "a mapping"),
    "services": ((Mapping, Context, Stack), "{type: value}, or a Stack"),
    "sandbox": (Sandbox, "a Sandbox, such as LocalSandbox()"),
    "model_aliases": (Mapping, "a mapping"),
    "agent_registry": (AgentRegistry, "an AgentRegistry, such as static_registry({...})"),
    "skills": (Supplier, "a SkillRegistry"),
    "mcp_runtime": (Supplier, "an McpRuntime"),
    "signal": (AbortSignal, "an AbortSignal"),
    "on_approval": (Callable, "a function"),
}


def require(name: str, value: object, kind: Any, expected: str) -> None:
    """Refuse an option that is neither `None` nor of its kind. The value may be a secret."""
    if value is not None and not isinstance(value, kind):
        raise ConfigError(f"{name} must be {expected}, not {type(value).__name__}.")


@dataclass(slots=True, kw_only=True)
class Seat:
    """Where an attempt takes place: in a `Launch`, or under a host's scheduler."""

    control: Control
    log: StoredLog | None
    publish: Callable[[Event], None]
    tasks: Tasks
    blocking: Blocking


@dataclass(slots=True, kw_only=True)
class Options:
    """What starting, resuming and a host's attempts have in common, as the caller gave it."""

    spec: AgentSpec[Any, Any]
    storage: Storage | None
    cwd: str | os.PathLike[str] | None = None
    env: Mapping[str, str] | None = None
    meta: Mapping[str, Any] | None = None
    services: Services | None = None
    sandbox: Sandbox | None = None
    model_aliases: Mapping[str, AliasEntry] | None = None
    agent_registry: AgentRegistry | None = None
    skills: Supplier | None = None
    mcp_runtime: Supplier | None = None
    plugins: Sequence[Plugin] = ()
    signal: AbortSignal | None = None
    on_approval: OnApproval | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.spec, AgentSpec):
            raise ConfigError(f"spec must be an AgentSpec, not {type(self.spec).__name__}.")
        for name, (kind, expected) in _KINDS.items():
            require(name, getattr(self, name), kind, expected)
        self.plugins = require_plugins("plugins", self.plugins)
        self.model_aliases = dict(self.model_aliases or {})

    def context(self, run_id: str, conversation_id: str | None) -> RunContext:
        cwd, env, meta, services = self.cwd, dict(self.env or {}), self.meta or {}, self.services
        if not all(isinstance(text, str) for pair in env.items() for text in pair):
            raise ConfigError("The names and values in env must be str.")
        if cwd is not None and not os.path.isdir(cwd):
            raise ConfigError(f"cwd {os.fspath(cwd)!r} is not a folder.")
        services = Context(services) if isinstance(services, Mapping) else services
        return RunContext(
            run_id,
            self.spec.id,
            conversation_id,
            MappingProxyType(storable_meta(meta) if meta and self.storage else dict(meta)),
            Path(os.getcwd() if cwd is None else os.path.realpath(cwd)),
            MappingProxyType(env),
            services if isinstance(services, Context) else _NO_SERVICES,
            self.sandbox or _FILES_ONLY,
            self.storage.files if self.storage else (),
        )

    def routes_for(self, spec: AgentSpec[Any, Any]) -> list[Route]:
        return routes_for(spec.model, spec.derived.settings, self.model_aliases or {})

    def start(
        self,
        launch: Launch,
        conversation_id: str | None,
        opening: Callable[[Run, Any], Awaitable[None]],
    ) -> None:
        """Set the run going. `opening` is its first step, and gets its `StoredLog`, if any."""
        storage = self.storage
        context, routes = self.context(launch.run_id, conversation_id), self.routes_for(self.spec)
        stored = storage.attach(launch) if storage else None
        if storage and stored:
            launch.on_finish.append(lambda: storage.detach(stored))

        async def work(launch: Launch, place: Place) -> RunResult[Any]:
            seat = Seat(
                control=launch.control,
                log=stored,
                publish=launch.publish,
                tasks=place,
                blocking=substitute.get() or Threads.of_this_loop(),
            )
            run = self.run_in(seat, context, routes)
            try:
                result = await self.perform(run, lambda run: opening(run, stored))
            finally:
                if stored:
                    await stored.close()
            if (end := run.state.end) and end.error is result.error:
                launch.ended_at = end.time
            return result

        launch.start(work, self.signal)

    def run_in(self, seat: Seat, context: RunContext, routes: Sequence[Route]) -> Run:
        """Call on the run's event loop."""
        kit = Kit(
            blocking=seat.blocking,
            tasks=seat.tasks,
            publish=seat.publish,
            routes_for=self.routes_for,
            on_approval=self.on_approval,
            log=seat.log,
            agent_registry=self.agent_registry,
            skills=self.skills,
            mcp_runtime=self.mcp_runtime,
        )
        journal = Journal(RunState(context.run_id), seat.publish, seat.log)
        hooks = NO_HOOKS.and_those_of((*self.spec.plugins, *self.plugins))
        return Run(self.spec, context, journal, seat.control, routes, hooks, kit)

    async def perform(self, run: Run, opening: Opening) -> RunResult[Any]:
        """Make an attempt, with a `Stack` of services open for as long as it lasts."""
        if not isinstance(self.services, Stack):
            return await perform(run, self._binding_state(opening))
        result = None
        try:
            with run.control.cut_unless_pausing() as building:
                async with self.services.open() as services:
                    run.control.spare(building)
                    run.context = replace(run.context, services=run.context.services | services)
                    result = await perform(run, self._binding_state(opening))
        except Exception as error:
            if result:
                log.error("A service of run %r failed", run.state.run_id, exc_info=error)
            elif isinstance(error, DroverError):
                raise
            else:
                name = type(error).__name__
                raise ConfigError(f"A service raised {name}. See the 'drover' logger.") from error
        # If a stop cut the building short, the loop says how that ends.
        return result or await attempt(run, never_begin)

    def _binding_state(self, opening: Opening) -> Opening:
        async def bind_and_open(run: Run) -> None:
            if (given := run.context.services).items():  # These include a host's own.
                from drover.state.state import bound_to_run

                services = bound_to_run(given, self.storage, lambda: run.context.conversation_id)
                run.context = replace(run.context, services=services)
            await opening(run)

        return bind_and_open
