"""A server's connection over time: opened on first use, and again after a failure."""

from typing import TYPE_CHECKING, Any

from drover.mcp import loop
from drover.mcp.results import Listing, NotSent, Reply
from drover.mcp.servers import McpServer
from drover_effect import ConfigError, missing_extra

if TYPE_CHECKING:
    from drover.mcp.session import Session


class Link:
    """Its coroutines run on the MCP loop."""

    def __init__(self, name: str, server: McpServer) -> None:
        self.name, self.server = name, server
        self.is_closed = False
        self.sessions: list[Session] = []  # All but the last are finishing their calls.

    async def tools(self) -> Listing:
        try:
            return await self._session().tools()
        except NotSent as error:
            raise ConfigError(f"MCP server {self.name!r} cannot be used. {error}") from None

    async def call(self, tool: str, arguments: dict[str, Any]) -> Reply:
        try:
            return await self._session().call(tool, arguments)
        except NotSent:  # Most often, the server has restarted since the last call.
            return await self._session().call(tool, arguments)

    def _session(self) -> "Session":
        if self.is_closed:
            raise NotSent("Its McpRuntime is closed.")
        try:
            from drover.mcp.session import Session  # Takes a second, which no run's loop feels.
        except ImportError as error:
            raise missing_extra("MCP", "mcp") from error
        self.sessions = list(filter(loop.is_open, self.sessions))
        if not self.sessions or self.sessions[-1].is_retired:
            self.sessions.append(Session(self.server))
        return self.sessions[-1]
