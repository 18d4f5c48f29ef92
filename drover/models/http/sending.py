"""Posting a body, on drover's connections or on a user's client."""

from collections.abc import Mapping

import anyio
import httpx

from drover.concurrency.notifier import in_trio
from drover.models.http.connecting import CONNECT_SECONDS, TransportName
from drover.models.http.endpoint import Endpoint
from drover.models.http.failures import refused, unreachable
from drover.models.http.pool import Pool
from drover.models.http.reply import LINGER_SECONDS, Reply
from drover.models.http.streaming import Decoder, read_reply
from drover_effect import ModelResponse

Headers = Mapping[str, str]


class Sender:
    """Redirects are never followed, so a key goes to `endpoint` and nowhere else."""

    def __init__(
        self,
        endpoint: Endpoint,
        client: httpx.AsyncClient | None,
        transport: TransportName,
        idle_timeout: float,
    ) -> None:
        self.endpoint = endpoint
        self._client = client
        self._transport = transport
        self._timeouts = {"connect": CONNECT_SECONDS, "read": idle_timeout, "write": idle_timeout}

    async def post(self, headers: Headers, body: bytes, decoder: Decoder) -> ModelResponse:
        try:
            if self._client:
                return await _read(await self._send_on(self._client, headers, body), decoder)
            return await self._post_on_pool(headers, body, decoder)
        except httpx.HTTPStatusError as error:  # From a hook on a user's client.
            raise refused(Reply.of(error.response), b"") from None
        except (httpx.HTTPError, OSError) as error:
            raise unreachable(error, self.endpoint.origin, self._timeouts["read"]) from None

    async def _post_on_pool(self, headers: Headers, body: bytes, decoder: Decoder) -> ModelResponse:
        pool, to = await Pool.of_this_loop(), self.endpoint
        async with pool.turnstile:
            if self._transport == "aiohttp" and not in_trio():
                session = pool.session(to.origin)
                return await session.post(to, headers, body, decoder, self._timeouts["read"])
            # Straight to the transport: a client's cookies, redirects and merging cost 0.1 ms.
            async with pool.transport(to.origin) as transport:
                response = await transport.handle_async_request(self._request(headers, body))
                return await _read(response, decoder)

    def _request(self, headers: Headers, body: bytes) -> httpx.Request:
        url, extensions = self.endpoint.url, {"timeout": self._timeouts}
        framed = [(b"host", url.netloc), (b"content-length", b"%d" % len(body))]
        framed += [(name.encode(), value.encode()) for name, value in headers.items()]
        return httpx.Request("POST", url, headers=framed, stream=_Body(body), extensions=extensions)

    async def _send_on(
        self, client: httpx.AsyncClient, headers: Headers, body: bytes
    ) -> httpx.Response:
        timeout = httpx.Timeout(None, **self._timeouts)
        request = client.build_request(
            "POST", self.endpoint.url, headers=headers, content=body, timeout=timeout
        )
        return await client.send(request, stream=True, follow_redirects=False)


async def _read(response: httpx.Response, decoder: Decoder) -> ModelResponse:
    """Decode the body, and leave its connection closed or ready for another request."""
    reply = Reply.of(response)
    try:
        try:
            answer = await read_reply(reply, decoder)
        finally:
            # Being cut off inside the read unwinds httpcore's nested generators, which would
            # otherwise be left to the garbage collector.
            await reply.drain(LINGER_SECONDS if decoder.done else 0)
    except BaseException:
        with anyio.CancelScope(shield=True):
            await response.aclose()
        raise
    await response.aclose()
    return answer


class _Body(httpx.AsyncByteStream):
    """httpx's own is a generator, which an abort in mid-send would leave for trio to warn of."""

    def __init__(self, body: bytes) -> None:
        self._unsent = [body]

    def __aiter__(self) -> "_Body":
        return self

    async def __anext__(self) -> bytes:
        if not self._unsent:
            raise StopAsyncIteration
        return self._unsent.pop()
