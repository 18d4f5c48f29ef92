"""A run's options: checked and copied at the call, and turned into a `Run` on its loop."""

import logging
import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from drover.facade.launch import Launch
from drover.facade.placement import Place
from drover.facade.signal import AbortSignal
from drover.facade.threads import Threads
from drover.models.aliases import AliasEntry, routes_for
from drover.storage.storage import Storage
from drover_effect import (
    AgentSpec,
    ConfigError,
    Context,
    DroverError,
    Journal,
    OnApproval,
    Route,
    Run,
    RunContext,
    RunResult,
    RunState,
    Stack,
    attempt,
    never_begin,
    storable_meta,
)

Services = Mapping[Any, object] | Context | Stack[Any]
Opening = Callable[[Run], Awaitable[None]]

log = logging.getLogger("drover")

_NO_SERVICES = Context()


def require(name: str, value: object, kind: Any, expected: str) -> None:
    """Refuse an option that is neither `None` nor of its kind. The value may be a secret."""
    if value is not None and not isinstance(value, kind):
        raise ConfigError(f"{name} must be {expected}, not {type(value).__name__}.")


@dataclass(frozen=True, slots=True)
class Options:
    """What starting and resuming have in common."""

    spec: AgentSpec[Any, Any]
    routes: list[Route]
    context: RunContext
    stack: Stack[Any] | None
    on_approval: OnApproval | None
    signal: AbortSignal | None
    storage: Storage | None

    @classmethod
    def checked(
        cls,
        spec: AgentSpec[Any, Any],
        run_id: str,
        *,
        conversation_id: str | None = None,
        cwd: str | os.PathLike[str] | None,
        env: Mapping[str, str] | None,
        meta: Mapping[str, Any] | None,
        services: Services | None,
        model_aliases: Mapping[str, AliasEntry] | None,
        on_approval: OnApproval | None,
        signal: AbortSignal | None,
        storage: Storage | None,
    ) -> "Options":
        if not isinstance(spec, AgentSpec):
            raise ConfigError(f"spec must be an AgentSpec, not {type(spec).__name__}.")
        require("cwd", cwd, (str, os.PathLike), "a path")
        require("env", env, Mapping, "a mapping")
        require("meta", meta, Mapping, "a mapping")
        require("services", services, (Mapping, Context, Stack), "{type: value}, or a Stack")
        require("model_aliases", model_aliases, Mapping, "a mapping")
        require("on_approval", on_approval, Callable, "a function")
        require("signal", signal, AbortSignal, "an AbortSignal")
        require("storage", storage, Storage, "a Storage, such as SqliteStorage(path)")
        env = dict(env or {})
        if not all(isinstance(text, str) for pair in env.items() for text in pair):
            raise ConfigError("The names and values in env must be str.")
        if cwd is not None and not os.path.isdir(cwd):
            raise ConfigError(f"cwd {os.fspath(cwd)!r} is not a folder.")
        services = Context(services) if isinstance(services, Mapping) else services
        context = RunContext(
            run_id,
            spec.id,
            conversation_id,
            MappingProxyType(storable_meta(meta) if meta and storage else dict(meta or {})),
            Path(os.getcwd() if cwd is None else os.path.realpath(cwd)),
            MappingProxyType(env),
            services if isinstance(services, Context) else _NO_SERVICES,
        )
        routes = routes_for(spec.model, spec.derived.settings, model_aliases or {})
        for route in routes:
            spec.derived.require_tool_choice(route.settings)
        stack = services if isinstance(services, Stack) else None
        return cls(spec, routes, context, stack, on_approval, signal, storage)

    def start(self, launch: Launch, opening: Callable[[Run, Any], Awaitable[None]]) -> None:
        """Set the run going. `opening` is its first step, and gets its `StoredLog`, if any."""
        storage = self.storage
        stored = storage.attach(launch) if storage else None
        if storage and stored:
            launch.on_finish.append(lambda: storage.detach(stored))

        async def work(launch: Launch, place: Place) -> RunResult[Any]:
            journal = Journal(RunState(launch.run_id), launch.publish, stored)
            threads = Threads.of_this_loop()
            run = Run(
                self.spec,
                self.context,
                journal,
                launch.control,
                self.routes,
                threads,
                place,
                self.on_approval,
            )
            try:
                result = await self._with_services(run, lambda run: opening(run, stored))
            finally:
                if stored:
                    await stored.close()
            if (end := run.state.end) and end.error is result.error:
                launch.ended_at = end.time
            return result

        launch.start(work, self.signal)

    async def _with_services(self, run: Run, opening: Opening) -> RunResult[Any]:
        if self.stack is None:
            return await attempt(run, opening)
        result = None
        try:
            with run.control.cut_unless_pausing() as building:
                async with self.stack.open() as services:
                    run.control.spare(building)
                    run.context = replace(run.context, services=services)
                    result = await attempt(run, opening)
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
