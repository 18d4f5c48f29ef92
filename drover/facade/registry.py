"""`static_registry`."""

from collections.abc import Mapping
from typing import Any

from drover_effect import AgentRegistry, AgentSpec, ConfigError


class StaticRegistry:
    def __init__(self, agents: Mapping[str, AgentSpec[Any, Any]]) -> None:
        self._agents = dict(agents)

    def resolve(self, agent_id: str) -> AgentSpec[Any, Any] | None:
        return self._agents.get(agent_id)

    def top_level(self) -> set[str]:
        """The ids of those that are no other agent's subagent."""
        below = {name for id, spec in self._agents.items() for name in spec.subagents if name != id}
        return self._agents.keys() - below


def static_registry(agents: Mapping[str, AgentSpec[Any, Any]]) -> AgentRegistry:
    """A registry of a fixed set of agents, by the ids that specs use in `subagents`."""
    if not (isinstance(agents, Mapping) and all(isinstance(a, AgentSpec) for a in agents.values())):
        raise ConfigError("static_registry takes a mapping from id to AgentSpec.")
    return StaticRegistry(agents)
