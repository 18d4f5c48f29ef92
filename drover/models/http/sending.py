"""Posting a body, on drover's connections or on a user's client."""

import anyio
import httpx

from drover.concurrency.notifier import in_trio
from drover.models.http.connecting import TransportName
from drover.models.http.endpoint import Endpoint
from drover.models.http.failures import refused, request_id, unreachable
from drover.models.http.pool import Pool
from drover.models.http.streaming import Decoder, read_response
from drover_effect import ModelError, ModelResponse

_CONNECT_SECONDS = 15.0

Headers = list[tuple[bytes, bytes]]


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
        self._timeouts = {"connect": _CONNECT_SECONDS, "read": idle_timeout, "write": idle_timeout}

    async def post(self, headers: Headers, body: bytes, decoder: Decoder) -> ModelResponse:
        try:
            if self._client:
                return await _read(await self._send_on(self._client, headers, body), decoder)
            return await self._post_on_pool(headers, body, decoder)
        except httpx.HTTPStatusError as error:  # From a hook on a user's client.
            raise refused(error.response, b"") from None
        except (httpx.HTTPError, OSError) as error:
            raise unreachable(error, self.endpoint.origin, self._timeouts["read"]) from None

    async def _post_on_pool(self, headers: Headers, body: bytes, decoder: Decoder) -> ModelResponse:
        # Straight to the transport: a client's cookies, redirects and merging cost 0.1 ms a turn.
        url, extensions = self.endpoint.url, {"timeout": self._timeouts}
        name = self._transport if self._transport == "httpx" or not in_trio() else "httpx"
        headers = [(b"host", url.netloc), (b"content-length", b"%d" % len(body)), *headers]
        request = httpx.Request(
            "POST", url, headers=headers, stream=_Body(body), extensions=extensions
        )
        if name == "aiohttp":
            await request.aread()  # It sends a body that it has whole in one write.
        pool = await Pool.of_this_loop()
        async with pool.transport(self.endpoint.origin, name) as transport:
            return await _read(await transport.handle_async_request(request), decoder)

    async def _send_on(
        self, client: httpx.AsyncClient, headers: Headers, body: bytes
    ) -> httpx.Response:
        timeout = httpx.Timeout(None, **self._timeouts)
        request = client.build_request(
            "POST", self.endpoint.url, headers=headers, content=body, timeout=timeout
        )
        return await client.send(request, stream=True, follow_redirects=False)


async def _read(response: httpx.Response, decoder: Decoder) -> ModelResponse:
    try:
        answer = await read_response(response, decoder)
    except BaseException as error:
        if isinstance(error, ModelError) and (found := request_id(response.headers)):
            error.args = (f"{error} Request id: {found}.",)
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
