"""An httpx transport over `fetch`, since workerd gives Python no sockets."""

from collections.abc import Awaitable
from typing import Any, Self, TypeVar

import anyio
import httpx

from drover.cloudflare.platform.bodies import Chunks, headers_from_js, headers_to_js
from drover.cloudflare.platform.interop import JsError, js, settled, to_js
from drover.cloudflare.platform.loop import this_loop

T = TypeVar("T")

# `fetch` does its own framing, and asks only for compression that it will undo.
_NOT_SENT = {b"host", b"connection", b"content-length", b"transfer-encoding", b"accept-encoding"}
_UNDONE = {b"gzip", b"br"}


class FetchTransport(httpx.AsyncBaseTransport):
    """For `httpx.AsyncClient(transport=...)`. It streams responses, and follows no redirect.

    Args:
        fetcher: A service binding or an object's stub. By default, requests go to the network.
    """

    def __init__(self, fetcher: Any = None) -> None:
        self._fetcher = fetcher

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        body = await request.aread()
        if this_loop().is_dead:
            raise httpx.ConnectError("This incarnation has ended.")
        timeout = request.extensions.get("timeout", {}).get("read")
        controller = js.AbortController.new()
        sent = (pair for pair in request.headers.raw if pair[0].lower() not in _NOT_SENT)
        options = {
            "method": request.method,
            "headers": headers_to_js(sent),
            "body": body or None,
            "redirect": "manual",
            "signal": controller.signal,
        }
        # httpx has already turned these into a header.
        url = str(request.url.copy_with(userinfo=b"") if request.url.userinfo else request.url)
        try:
            answer = settled((self._fetcher or js).fetch(url, to_js(options)))
            response = await _within(timeout, answer, httpx.ConnectError)
        except BaseException:
            _hang_up(controller)
            raise
        return httpx.Response(
            response.status,
            headers=_as_decoded(headers_from_js(response.headers)),
            stream=_Body(Chunks(response), controller, timeout),
        )


class _Body(httpx.AsyncByteStream):
    def __init__(self, chunks: Chunks, controller: Any, timeout: float | None) -> None:
        self._chunks = chunks
        self._controller = controller
        self._timeout = timeout

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        chunk = await _within(self._timeout, self._chunks.next(), httpx.ReadError)
        if chunk is None:
            raise StopAsyncIteration
        return chunk

    async def aclose(self) -> None:
        if not self._chunks.has_ended:
            _hang_up(self._controller)


async def _within(
    seconds: float | None, work: Awaitable[T], failure: type[httpx.TransportError]
) -> T:
    try:
        with anyio.fail_after(seconds):
            return await work
    except TimeoutError:
        raise httpx.ReadTimeout("timed out") from None
    except JsError as error:
        raise failure(str(error)) from error


def _hang_up(controller: Any) -> None:
    if not this_loop().is_dead:
        controller.abort()


def _as_decoded(headers: list[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    if dict(headers).get(b"content-encoding") not in _UNDONE:
        return headers
    return [pair for pair in headers if pair[0] not in (b"content-encoding", b"content-length")]
