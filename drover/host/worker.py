"""Turning a scheduler's claim into a run, with the spec and options that the host has for it."""

import asyncio
import functools
import inspect
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypedDict

from drover.facade.on_asyncio import AsyncioPlace
from drover.facade.options import Options, Seat, Services
from drover.facade.threads import Threads
from drover.host.hooks import call_hook
from drover.host.live import Live
from drover.models.aliases import AliasEntry
from drover.storage.storage import Storage
from drover_effect import (
    AgentRegistry,
    AgentSpec,
    Blocking,
    ConfigError,
    Context,
    Duty,
    OnApproval,
    Plugin,
    RunResult,
    Sandbox,
    Supplier,
    conversation_name,
    cut_off,
    unstarted,
)


@dataclass(frozen=True, slots=True)
class Submitted:
    """The submission that options are wanted for. `conversation_id` is as its tenant gave it."""

    run_id: str
    conversation_id: str
    agent_id: str
    tenant: str | None
    principal: str | None


class RunOptions(TypedDict, total=False):
    """As for `run_agent`. `services` add to the host's, and its agents are the default registry."""

    cwd: str | os.PathLike[str]
    env: Mapping[str, str]
    meta: Mapping[str, Any]
    services: Services
    sandbox: Sandbox
    model_aliases: Mapping[str, AliasEntry]
    agent_registry: AgentRegistry
    skills: Supplier
    mcp_runtime: Supplier
    plugins: Sequence[Plugin]
    on_approval: OnApproval


OptionsFor = Callable[[Submitted], RunOptions | Awaitable[RunOptions]]
"""Called for each attempt. If it raises, the attempt is made again later."""

_NO_SERVICES = Context()


async def find_agent(agents: AgentRegistry, agent_id: str) -> AgentSpec[Any, Any] | None:
    found = agents.resolve(agent_id)
    spec = await found if inspect.isawaitable(found) else found
    return spec if isinstance(spec, AgentSpec) else None


def require_run_options(given: Any) -> RunOptions:
    known = RunOptions.__annotations__
    if not isinstance(given, Mapping):
        raise ConfigError(f"run_options must give a mapping, not {type(given).__name__}.")
    for name in given.keys() - known.keys():
        raise ConfigError(f"run_options has no {name!r:.80}. It takes: {', '.join(known)}.")
    options: Any = dict(given)
    return options  # type: ignore[no-any-return]


class Worker:
    """Give `perform` to a `Scheduler`. `blocking` runs sync functions; by default, in threads."""

    def __init__(
        self,
        storage: Storage,
        agents: AgentRegistry,
        live: Live,
        *,
        run_options: RunOptions | OptionsFor | None = None,
        services: Context = _NO_SERVICES,
        on_result: Callable[[RunResult[Any]], None] | None = None,
        blocking: Blocking | None = None,
    ) -> None:
        self._storage = storage
        self._agents = agents
        self._live = live
        self._run_options = (
            run_options if callable(run_options) else require_run_options(run_options or {})
        )
        self._services = services
        self._on_result = on_result
        self._blocking = blocking

    async def perform(self, duty: Duty) -> RunResult[Any]:
        try:
            result = await self._attempt(duty)
        except Exception as error:
            result = unstarted(duty.run.run_id, error)
        if self._on_result:
            self._on_result(result)
        return result

    async def _attempt(self, duty: Duty) -> RunResult[Any]:
        stored = duty.run
        options = None
        with duty.control.cut_unless_pausing():
            options = await self._options_for(duty)
        if options is None:
            return cut_off(stored.run_id)
        context = options.context(stored.run_id, stored.conversation_id)
        context = replace(
            context,
            services=self._services | context.services,
            tenant=stored.tenant,
            principal=stored.principal,
        )
        with self._live.broadcast(stored.run_id, duty.log) as broadcast:
            seat = Seat(
                control=duty.control,
                log=duty.log,
                publish=broadcast.publish,
                tasks=AsyncioPlace.here(asyncio.get_running_loop()),
                blocking=self._blocking or Threads.of_this_loop(),
            )
            run = options.run_in(seat, context, options.routes_for(options.spec))
            opening = functools.partial(duty.open, cwd_was_given=options.cwd is not None)
            return await options.perform(run, opening)

    async def _options_for(self, duty: Duty) -> Options:
        stored = duty.run
        spec = await find_agent(self._agents, stored.agent_id)
        if spec is None:
            raise ConfigError(f"This host has no agent {stored.agent_id!r}.")
        given: Any = self._run_options
        if callable(given):
            name = conversation_name(stored)
            about = Submitted(stored.run_id, name, stored.agent_id, stored.tenant, stored.principal)
            given = require_run_options(await call_hook(self._blocking, given, about))
        return Options(
            spec=spec, storage=self._storage, **{"agent_registry": self._agents, **given}
        )
