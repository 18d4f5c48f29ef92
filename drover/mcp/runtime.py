"""`McpRuntime`."""

import asyncio
import os
import weakref
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

from drover.concurrency.notifier import outcome
from drover.mcp import loop
from drover.mcp.catalogue import Catalogue
from drover.mcp.config import read, servers_in
from drover.mcp.link import Link
from drover.mcp.servers import HttpServer, McpServer, StdioServer
from drover_effect import ConfigError, Supply

Options = Mapping[str, Mapping[str, Any]]


class McpRuntime:
    """MCP servers by name, for `run_agent(mcp_runtime=...)`. Share one among runs and threads.

    A server is opened when a run first needs it. It is closed by `close()`, `with` or
    `async with`, when the runtime is collected, or at exit.

    Attributes:
        servers: Those that runs can name.
        unusable: Why each other server of a config cannot be used, such as that it is disabled.
    """

    def __init__(self, servers: Mapping[str, McpServer]) -> None:
        if not isinstance(servers, Mapping) or not all(
            isinstance(name, str) and isinstance(server, StdioServer | HttpServer)
            for name, server in servers.items()
        ):
            raise ConfigError(
                "McpRuntime takes {name: StdioServer(...) or HttpServer(...)}. "
                "For JSON, use McpRuntime.from_config or from_file."
            )
        self.servers: Mapping[str, McpServer] = MappingProxyType(dict(servers))
        self.unusable: Mapping[str, str] = {}
        self._links = [Link(name, server) for name, server in servers.items()]
        self._catalogues = {link.name: Catalogue(link) for link in self._links}
        weakref.finalize(self, _abandon, self._links).atexit = False

    @classmethod
    def from_config(
        cls,
        config: Mapping[str, Any],
        *,
        options: Options | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> Self:
        """The servers of `{"mcpServers": {...}}`, or of VS Code's `{"servers": {...}}`.

        Args:
            config: The parsed JSON.
            options: By server: `tools`, `idempotent`, `needs_approval` and `idle_timeout`.
            variables: Values for `${NAME}`, which come before the environment's.
        """
        return cls._of(servers_in(config, options or {}, variables or {}, Path.cwd()))

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        *,
        options: Options | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> Self:
        """As `from_config`, from a file. It names programs to run, so trust it as you do code."""
        file = Path(path).expanduser().absolute()
        root = file.parents[1] if file.parent.name in (".vscode", ".cursor") else file.parent
        return cls._of(servers_in(read(file), options or {}, variables or {}, root))

    @classmethod
    def _of(cls, found: Mapping[str, McpServer | str]) -> Self:
        runtime = cls({name: item for name, item in found.items() if not isinstance(item, str)})
        runtime.unusable = {name: item for name, item in found.items() if isinstance(item, str)}
        return runtime

    async def supply(self, names: Sequence[str], taken: Collection[str]) -> Supply:
        """The tools of these servers, under no name in `taken`. Runs call this."""
        for name in names:
            if name in self.unusable:
                raise ConfigError(f"MCP server {name!r} cannot be used. {self.unusable[name]}")
            if name not in self.servers:
                raise ConfigError(f"mcp_runtime lacks {name!r}. It has {list(self.servers)}.")
        catalogues = [self._catalogues[name] for name in sorted(set(names))]
        return await loop.call(_supply(catalogues, set(taken)))

    def close(self) -> None:
        """Close every connection for good, and wait for the servers' programs to end."""
        if closing := self._start_closing():
            closing.result()

    async def aclose(self) -> None:
        """As `close`, without blocking the loop."""
        if closing := self._start_closing():
            await outcome(closing)

    def _start_closing(self) -> Future[None] | None:
        for link in self._links:
            link.is_closed = True
        return loop.submit(_close(self._links)) if loop.thread.has_started else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


async def _supply(catalogues: list[Catalogue], taken: set[str]) -> Supply:
    listings = await asyncio.gather(*(catalogue.link.tools() for catalogue in catalogues))
    offers = zip(catalogues, listings, strict=True)
    return Supply(
        [tool for catalogue, listing in offers for tool in catalogue.tools(listing, taken)]
    )


async def _close(links: list[Link]) -> None:
    await loop.end([session for link in links for session in link.sessions])


def _abandon(links: list[Link]) -> None:
    """The collector may call this anywhere, so it takes no lock and does not wait."""
    for link in links:
        for session in filter(loop.is_open, link.sessions):
            session.task.get_loop().call_soon_threadsafe(session.end)
