"""The official client's transports, and what each can say about a failed start."""

import logging
import os
import threading
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

import anyio
import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from drover.concurrency.notifier import Notifier
from drover.mcp.servers import HttpServer, McpServer, StdioServer
from drover_effect import limits

log = logging.getLogger("drover.mcp")

Streams = tuple[Any, Any]


def transport(server: McpServer, clues: deque[str]) -> AbstractAsyncContextManager[Streams]:
    """The streams from and to the server. Its stderr or its HTTP refusals go to `clues`."""
    if isinstance(server, StdioServer):
        return _stdio(server, clues)
    assert isinstance(server, HttpServer)
    return _http(server, clues)


@asynccontextmanager
async def _stdio(server: StdioServer, clues: deque[str]) -> AsyncIterator[Streams]:
    parameters = StdioServerParameters(
        command=os.fspath(server.command),
        args=[os.fspath(argument) for argument in server.args],
        env=dict(server.env),  # The client adds only PATH, HOME and the like.
        cwd=os.fspath(server.cwd) if server.cwd else None,
    )
    reading, writing = os.pipe()
    stderr, drained = open(reading, errors="replace"), Notifier()  # noqa: SIM115

    def drain() -> None:
        with stderr:
            while line := stderr.readline(limits.MIB):
                clues.append(server.without_secrets(line).strip()[:300])
                log.debug("%s: %s", parameters.command, clues[-1])
        drained.notify()

    threading.Thread(target=drain, name="drover-mcp-stderr", daemon=True).start()
    try:
        with open(writing, "w") as errlog:
            async with stdio_client(parameters, errlog) as streams:
                errlog.close()
                yield streams
    finally:
        with anyio.move_on_after(0.5, shield=True):  # A child of the server may hold the pipe.
            await drained.wait(lambda: stderr.closed)


@asynccontextmanager
async def _http(server: HttpServer, clues: deque[str]) -> AsyncIterator[Streams]:
    async def note(response: httpx2.Response) -> None:
        clues.clear()
        if response.is_error:
            clues.append(f"Its last answer was HTTP {response.status_code}.")
        kind = response.headers.get("content-type", "").lower()
        if response.is_error or not kind.startswith("text/event-stream"):
            assert isinstance(response.stream, httpx2.AsyncByteStream)
            response.stream = _Bounded(response.stream, clues)

    async with (
        _keys_out_of_logs(server),
        httpx2.AsyncClient(
            headers=dict(server.headers),
            timeout=httpx2.Timeout(10, read=None, write=None, pool=None),  # Calls have their own.
            limits=httpx2.Limits(max_connections=None),  # Or a cancellation could wait for a call.
            event_hooks={"response": [note]},
        ) as http,
        streamable_http_client(  # It follows a redirect only within the origin.
            server.url,
            http_client=http,
            max_sse_event_size=limits.STREAM_EVENT_BYTES,
            keep_open_on_network_error=True,  # One call's failure leaves the others running.
        ) as streams,
    ):
        yield streams


@asynccontextmanager
async def _keys_out_of_logs(server: HttpServer) -> AsyncIterator[None]:
    """httpx2 logs the URL of each request."""

    def hide(record: logging.LogRecord) -> bool:
        said = record.getMessage()
        if (shown := server.without_secrets(said)) != said:
            record.msg, record.args = shown, ()
        return True

    logging.getLogger("httpx2").addFilter(hide)
    try:
        yield
    finally:
        logging.getLogger("httpx2").removeFilter(hide)


class _Bounded(httpx2.AsyncByteStream):
    """The client limits each event of a stream, but reads any other answer whole."""

    def __init__(self, stream: httpx2.AsyncByteStream, clues: deque[str]) -> None:
        self._stream = stream
        self._clues = clues

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size, most = 0, limits.STREAM_EVENT_BYTES
        async for chunk in self._stream:
            if (size := size + len(chunk)) > most:
                self._clues.append(f"Its answer is over the limit of {most // limits.MIB} MiB.")
                raise httpx2.ReadError(self._clues[-1])
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
