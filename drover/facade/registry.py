"""`static_registry`."""

from collections.abc import Mapping
from typing import Any

from drover_effect import AgentRegistry, AgentSpec, ConfigError


class _StaticRegistry:
    def __init__(self, agents: Mapping[str, AgentSpec[Any, Any]]) -> None:
        self._agents = dict(agents)

    def resolve(self, agent_id: str) -> AgentSpec[Any, Any] | None:
        return self._agents.get(agent_id)


def static_registry(agents: Mapping[str, AgentSpec[Any, Any]]) -> AgentRegistry:
    """A registry of a fixed set of agents, by the ids that specs use in `subagents`."""
    if not (isinstance(agents, Mapping) and all(isinstance(a, AgentSpec) for a in agents.values())):
        raise ConfigError("static_registry takes a mapping from id to AgentSpec.")
    return _StaticRegistry(agents)
