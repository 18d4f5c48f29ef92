"""One connection to a server, from its start to its end. All of it runs on the MCP loop."""

import asyncio
import contextlib
import contextvars
from collections import deque
from collections.abc import AsyncIterator, Iterator
from typing import Any

import anyio
import httpx2
from mcp import Client, MCPError, types
from mcp.client.subscriptions import ListenNotSupportedError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from drover.mcp import loop
from drover.mcp.results import Listing, NotSent, Reply, reply_of
from drover.mcp.servers import McpServer
from drover.mcp.transports import Streams, transport

MOST_TOOLS = 10_000
MOST_PAGES = 1_000
_CLOSING_SECONDS = 5


class Session:
    """Opens at once. After a fault it is retired: it ends when the calls under way have."""

    def __init__(self, server: McpServer) -> None:
        self.is_retired = False
        self._server = server
        self._client: Client | None = None
        self._listing: Listing | None = None
        self._is_stale = self._misses_changes = False
        self._users = 0
        self._failure = "It was closed."
        self._clues: deque[str] = deque(maxlen=8)
        self._listing_turn = asyncio.Lock()
        self._opened, self._ending = asyncio.Event(), asyncio.Event()
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + server.idle_timeout)
        # It outlives the run that happened to open it, so it takes none of that run's context.
        self.task = asyncio.create_task(self._live(), context=contextvars.Context())
        loop.keep(self)

    def end(self) -> None:
        self.is_retired = True
        self._ending.set()
        grace = _CLOSING_SECONDS if self._client else 0
        self._scope.deadline = min(self._scope.deadline, anyio.current_time() + grace)

    async def tools(self) -> Listing:
        """The same object for as long as the server announces no change."""
        await self._opened.wait()
        with self._in_use() as client:
            async with self._listing_turn:
                if self._is_stale or self._misses_changes or self._listing is None:
                    # Cleared first, so that a change announced meanwhile is not lost.
                    self._is_stale, self._listing = False, None
                    try:
                        self._listing = await self._list(client)
                    except Exception as error:
                        self.is_retired = True
                        raise NotSent(f"Listing its tools failed: {self._told(error)}") from None
                return self._listing

    async def call(self, name: str, arguments: dict[str, Any]) -> Reply:
        """Send a call once. The client tells the server if it is cancelled or times out."""
        if self._listing is None:  # The client learns from the list which headers a call needs.
            await self.tools()
        seconds = self._server.idle_timeout

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            idle.deadline = anyio.current_time() + seconds

        with self._in_use() as client:
            try:
                with anyio.move_on_after(seconds) as idle:
                    result = await client.call_tool(name, arguments, progress_callback=on_progress)
                    return reply_of(result, self._server)
            except MCPError as error:
                # Some servers answer a session that they have forgotten with these codes.
                self.is_retired |= error.code in (types.CONNECTION_CLOSED, types.INVALID_REQUEST)
                if _never_arrived(error):
                    self.is_retired = True
                    raise NotSent(self._told(error)) from None
                if isinstance(error, ConnectionClosedError):
                    raise ConnectionError(self._told(error)) from None
                return Reply(self._told(error), is_error=True)
            except Exception as error:
                raise RuntimeError(self._told(error)) from None
            self.is_retired = True  # It may be stuck for good.
            raise TimeoutError(f"The MCP server was silent for {seconds} s.")

    @contextlib.contextmanager
    def _in_use(self) -> Iterator[Client]:
        if self._client is None or self._ending.is_set():
            raise NotSent(self._failure)
        self._users += 1
        try:
            yield self._client
        finally:
            self._users -= 1
            if self.is_retired and not self._users:
                self.end()

    async def _list(self, client: Client) -> Listing:
        listing: Listing = {}
        cursor = None
        if client.server_capabilities.tools is None:
            return listing
        for _ in range(MOST_PAGES):
            with anyio.fail_after(self._server.idle_timeout):
                page = await client.list_tools(cursor=cursor)
            listing |= {
                t.name: (t.description or t.title or "", t.input_schema) for t in page.tools
            }
            if len(listing) > MOST_TOOLS:
                break
            if not (cursor := page.next_cursor):
                return listing
        raise ValueError(f"there are over {MOST_TOOLS} tools or {MOST_PAGES} pages.")

    async def _live(self) -> None:
        client = Client(
            self._watched_transport(),
            message_handler=self._on_message,
            cache=None,
            validate_tool_results=False,  # By then the call has run, so its result is wanted.
        )
        try:
            with self._scope:
                async with client, anyio.create_task_group() as tasks:
                    await tasks.start(self._follow_changes, client)
                    if not self._ending.is_set():
                        self._client, self._scope.deadline = client, float("inf")
                        self._opened.set()
                    await self._ending.wait()
                    tasks.cancel_scope.cancel()
            if self._scope.cancelled_caught and not self._ending.is_set():
                self._failure = f"It did not answer in {self._server.idle_timeout} s."
        except Exception as error:
            self._failure = " ".join([self._told(error), *self._clues])
        finally:
            self.end()
            self._opened.set()

    @contextlib.asynccontextmanager
    async def _watched_transport(self) -> AsyncIterator[Streams]:
        """A server that dies while idle is noticed, so that the next call is not put in doubt."""

        async def relay() -> None:
            with sink, contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in incoming:
                    await sink.send(message)
            if self._client:
                self.end()

        sink, relayed = anyio.create_memory_object_stream[Any]()
        with sink, relayed:
            async with (
                transport(self._server, self._clues) as (incoming, outgoing),
                anyio.create_task_group() as tasks,
            ):
                tasks.start_soon(relay)
                yield relayed, outgoing
                tasks.cancel_scope.cancel()

    async def _on_message(self, message: object) -> None:
        self._is_stale |= isinstance(message, types.ToolListChangedNotification)

    async def _follow_changes(self, client: Client, *, task_status: Any) -> None:
        """Newer servers announce changes only to a client that asks."""
        tools, is_following = client.server_capabilities.tools, False
        if tools and tools.list_changed:
            with contextlib.suppress(ListenNotSupportedError, MCPError, RuntimeError):
                async with client.listen(tools_list_changed=True) as changes:
                    is_following = True
                    task_status.started()
                    async for _ in changes:
                        self._is_stale = True
        self._misses_changes = is_following
        if not is_following:
            task_status.started()

    def _told(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        return self._server.without_secrets(f"{type(error).__name__}: {error}")


def _never_arrived(error: MCPError) -> bool:
    """Only the message tells a failure to send from a failure to resume a call's stream."""
    unreached = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
    return isinstance(error, SessionNotFoundError) or (
        unreached and error.message.startswith("HTTP request failed")
    )
