"""The ports that give a run what its spec only names: subagents, skills and MCP servers."""

from collections.abc import Awaitable, Collection, Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from drover_effect.domain.frozen import frozen
from drover_effect.tools.tool import Tool

if TYPE_CHECKING:
    from drover_effect.domain.spec import AgentSpec


@runtime_checkable
class AgentRegistry(Protocol):
    """Finds the agents that a spec's `subagents` name. Each id is resolved once in an attempt."""

    def resolve(
        self, agent_id: str
    ) -> "AgentSpec[Any, Any] | Awaitable[AgentSpec[Any, Any] | None] | None":
        """The agent, or `None` if there is none. It may be `async`."""


@frozen
class Supply:
    """Tools for a run, and text to follow its system prompt."""

    tools: Sequence[Tool[Any, Any]] = ()
    instructions: str = ""


@runtime_checkable
class Supplier(Protocol):
    """A skill registry or an MCP runtime. It may be called from any thread and event loop."""

    async def supply(self, names: Sequence[str], taken: Collection[str]) -> Supply:
        """What these skills or servers give, under no tool name in `taken`. Or a `ConfigError`."""
