"""Tools from MCP servers. The `mcp` package is imported only when one is first used."""

from drover.mcp.runtime import McpRuntime
from drover.mcp.servers import HttpServer, McpServer, StdioServer

__all__ = ["HttpServer", "McpRuntime", "McpServer", "StdioServer"]
