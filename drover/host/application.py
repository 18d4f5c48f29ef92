"""What a host's owner supplies, on any platform."""

from collections.abc import AsyncIterator, Callable, Collection, Mapping, Set
from contextlib import asynccontextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any

from drover.facade.options import Services, require
from drover.facade.registry import StaticRegistry, static_registry
from drover.host.worker import OptionsFor, RunOptions
from drover.state.state import State, is_unbound
from drover_effect import AgentRegistry, AgentSpec, ConfigError, Context, Stack

if TYPE_CHECKING:  # These import the web framework, which `drover run` does not need.
    from drover.host.access import Authenticate
    from drover.host.state_sockets import MayWriteState

_IN_A_MODULE = (
    "run_options",
    "authenticate",
    "services",
    "state",
    "may_write_state",
    "public_agents",
)


@dataclass(frozen=True, slots=True)
class Application:
    """Checked when it is made. `Host` describes each field."""

    agents: AgentRegistry
    run_options: OptionsFor | RunOptions | None
    authenticate: "Authenticate | None"
    services: Services | None
    state: State[Any] | None
    may_write_state: "MayWriteState | None"
    public_agents: Collection[str] | None

    def __post_init__(self) -> None:
        require("run_options", self.run_options, (Mapping, Callable), "a mapping or a function")
        require("authenticate", self.authenticate, Callable, "a function")
        require("services", self.services, (Mapping, Context, Stack), "{type: value}, or a Stack")
        require("may_write_state", self.may_write_state, Callable, "a function")
        require("public_agents", self.public_agents, (list, tuple, Set), "a list of agents' ids")
        if self.state is not None and not is_unbound(self.state):
            raise ConfigError("state must be a State(...), and not that of one conversation.")
        if self.may_write_state and not self.state:
            raise ConfigError("may_write_state needs a state. Pass state=State(...).")

    def open_to_users(self) -> Collection[str] | None:
        """`None` is all. A subagent is left out, since it would run without its parent's guards."""
        if self.public_agents is None and isinstance(self.agents, StaticRegistry):
            return self.agents.top_level()
        return self.public_agents


def registry_of(agents: object) -> AgentRegistry:
    if isinstance(agents, Mapping):
        return static_registry(agents)
    if not isinstance(agents, AgentRegistry):
        raise ConfigError(
            "agents must be an AgentRegistry or a mapping from id to AgentSpec, "
            f"not {type(agents).__name__}."
        )
    return agents


def defined_in(module: ModuleType, agents: object) -> dict[str, Any]:
    """The arguments of `Application`, or of `Host`. Here `agents` may also be one spec."""
    registry = registry_of({agents.id: agents} if isinstance(agents, AgentSpec) else agents)
    return {"agents": registry} | {name: getattr(module, name, None) for name in _IN_A_MODULE}


@asynccontextmanager
async def opened(services: Services | None) -> AsyncIterator[Context]:
    match services:
        case Stack():
            async with services.open() as built:
                yield built
        case Context():
            yield services
        case _:
            yield Context(services)


def with_state(services: Context, state: State[Any] | None) -> Context:
    """Tools ask for the state by its type."""
    return services | Context({State[state.type]: state} if state else {})  # type: ignore[name-defined]
