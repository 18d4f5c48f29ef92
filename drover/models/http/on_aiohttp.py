"""The `aiohttp` extra. Its failures are raised as httpx's, so that both are reported alike."""

import asyncio
import contextlib
import functools
import io
from collections.abc import Mapping
from typing import Self

import aiohttp
import httpx
import yarl

from drover.models.http.connecting import (
    CONNECT_SECONDS,
    KEEP_IDLE_SECONDS,
    proxy_for,
    tls_for,
    unusable_proxy,
)
from drover.models.http.endpoint import Endpoint
from drover.models.http.reply import LINGER_SECONDS, Reply
from drover.models.http.streaming import Decoder, read_reply
from drover_effect import ModelResponse

_BUFFERED_BYTES = 2**16  # A body up to this size is sent without waiting for the server.
_LARGEST_WRITE = 2**20  # aiohttp warns of more, and sends a file in pieces instead.
_FAILURES = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, TimeoutError)


class Session:
    """As many connections to one origin as are needed."""

    def __init__(self, origin: str) -> None:
        proxy = proxy_for(origin)
        if proxy and proxy.lower().startswith("socks"):
            raise unusable_proxy(origin)
        self._tls = tls_for(origin)
        self._session = aiohttp.ClientSession(
            connector=_Connector(limit=0, keepalive_timeout=KEEP_IDLE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"accept-encoding": "identity"},  # Compression can hold deltas back.
            proxy=proxy,
        )

    async def post(
        self,
        to: Endpoint,
        headers: Mapping[str, str],
        body: bytes,
        decoder: Decoder,
        idle_timeout: float,
    ) -> ModelResponse:
        url, timeout = _prepared(to, idle_timeout)
        # aiohttp's clock starts once all is sent, which a server that never reads can prevent.
        may_stall = len(body) > _BUFFERED_BYTES
        try:
            async with asyncio.timeout(2 * idle_timeout) if may_stall else contextlib.nullcontext():
                response = await self._session.post(
                    url,
                    data=body if len(body) <= _LARGEST_WRITE else io.BytesIO(body),
                    headers=headers,
                    timeout=timeout,
                    ssl=self._tls,
                    allow_redirects=False,
                )
        except _FAILURES as error:
            raise _as_httpx(error) from error
        try:
            chunks = _Chunks(response.content)
            reply = Reply(response.status, response.reason or "", response.headers, chunks)
            answer = await read_reply(reply, decoder)
            if not response.content.is_eof():
                await reply.drain(LINGER_SECONDS)
            return answer
        finally:
            response.release()

    async def aclose(self) -> None:
        await self._session.close()

    def abandon(self) -> None:
        """For when its loop will not run again. The sockets close as they are collected."""
        self._session.detach()


class _Connector(aiohttp.TCPConnector):
    def __del__(self, _warnings: object = None) -> None:
        """aiohttp would log an abandoned one as an error, which no user could mend."""


class _Chunks:
    def __init__(self, content: aiohttp.StreamReader) -> None:
        self._content = content

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        try:
            if chunk := await self._content.readany():
                return chunk
        except _FAILURES as error:
            raise _as_httpx(error) from error
        raise StopAsyncIteration


@functools.lru_cache(maxsize=256)
def _prepared(to: Endpoint, idle_timeout: float) -> tuple[yarl.URL, aiohttp.ClientTimeout]:
    timeout = aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=idle_timeout)
    return yarl.URL(str(to.url), encoded=True), timeout


def _as_httpx(error: Exception) -> httpx.TransportError:
    match error:
        case aiohttp.ConnectionTimeoutError():
            return httpx.ConnectTimeout("")
        case TimeoutError():
            return httpx.ReadTimeout("")
        case aiohttp.ClientConnectorError():
            return httpx.ConnectError(str(error))
        case aiohttp.ClientHttpProxyError():
            return httpx.ProxyError(f"HTTP {error.status}")
    return httpx.RemoteProtocolError(type(error).__name__)  # Its text may quote the URL.
