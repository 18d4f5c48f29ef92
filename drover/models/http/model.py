"""The base of every model that is reached over HTTP."""

import re
from abc import ABC, abstractmethod
from typing import ClassVar

import anyio
import httpx

from drover.models.http.endpoint import Provider, endpoint
from drover.models.http.failures import refused, request_id, unreachable
from drover.models.http.pool import Pool
from drover.models.http.streaming import Decoder, read_response
from drover_effect import ConfigError, Deltas, ModelError, ModelRequest, ModelResponse

_CONNECT_SECONDS = 15.0
_SHORTEST_KEY = 6  # Placeholders such as "x" or "none" also occur in ordinary words.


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


class HttpModel(ABC):
    """A protocol supplies the path, the headers, the request's body and a decoder.

    Args:
        model: The provider's name for the model, which is passed through as it is.
        base_url: By default, from the environment.
        api_key: By default, from the environment, unless `base_url` names another server.
        client: A client of your own, in place of drover's connections. Use it on one loop only.
        idle_timeout: Seconds of silence after which a request counts as failed.
    """

    provider: ClassVar[Provider]

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        client: httpx.AsyncClient | None = None,
        idle_timeout: float = 300.0,
    ) -> None:
        if not (isinstance(idle_timeout, int | float) and idle_timeout > 0):
            raise ConfigError(f"idle_timeout must be a number above zero, not {idle_timeout!r}.")
        if not isinstance(client, httpx.AsyncClient | None):
            raise ConfigError(f"client must be an httpx.AsyncClient, not {type(client).__name__}.")
        self.model = model
        self.name = f"{self.provider.name}:{model}"
        base_url, self._key = self.provider.locate(base_url, api_key)
        self._endpoint = endpoint(base_url, self.path())
        self._client = client
        self._idle_timeout = idle_timeout
        self._timeouts = {"connect": _CONNECT_SECONDS, "read": idle_timeout, "write": idle_timeout}
        headers = {"content-type": "application/json", "user-agent": "drover"}
        self._headers = [
            (n.encode(), v.encode()) for n, v in (headers | self.headers(self._key)).items()
        ]

    @abstractmethod
    def path(self) -> str: ...

    @abstractmethod
    def headers(self, key: str) -> dict[str, str]: ...

    @abstractmethod
    def encode(self, request: ModelRequest) -> bytes: ...

    @abstractmethod
    def decoder(self, deltas: Deltas) -> Decoder: ...

    async def respond(self, request: ModelRequest, deltas: Deltas) -> ModelResponse:
        body, decoder = self.encode(request), self.decoder(deltas)
        try:
            if self._client:
                return await self._exchange(await self._send_on(self._client, body), decoder)
            return await self._exchange_on_pool(body, decoder)
        except httpx.HTTPStatusError as error:  # From a hook on a user's client.
            failure = refused(error.response, b"")
        except (httpx.HTTPError, OSError) as error:
            failure = unreachable(error, self._endpoint.origin, self._idle_timeout)
        except ModelError as error:
            failure = error
        message = f"{self.name}: {failure}"
        if len(self._key) >= _SHORTEST_KEY:  # Some servers quote the key that they refuse.
            message = message.replace(self._key, "[key]")
            # A long quotation is cut, which may leave the start of the key.
            message = re.sub(re.escape(self._key[:_SHORTEST_KEY]) + r"\S*\.\.\.", "[key]", message)
        raise ModelError(message, retryable=failure.retryable, retry_after=failure.retry_after)

    async def _exchange_on_pool(self, body: bytes, decoder: Decoder) -> ModelResponse:
        # Straight to the transport: a client's cookies, redirects and merging cost 0.1 ms a turn.
        url, origin = self._endpoint.url, self._endpoint.origin
        headers = [(b"host", url.netloc), (b"content-length", b"%d" % len(body)), *self._headers]
        request = httpx.Request(
            "POST",
            url,
            headers=headers,
            stream=_Body(body),
            extensions={"timeout": self._timeouts},
        )
        pool = await Pool.of_this_loop()
        async with pool.connection(origin) as transport:
            return await self._exchange(await transport.handle_async_request(request), decoder)

    async def _send_on(self, client: httpx.AsyncClient, body: bytes) -> httpx.Response:
        timeout = httpx.Timeout(None, **self._timeouts)
        request = client.build_request(
            "POST", self._endpoint.url, headers=self._headers, content=body, timeout=timeout
        )
        return await client.send(request, stream=True, follow_redirects=False)

    async def _exchange(self, response: httpx.Response, decoder: Decoder) -> ModelResponse:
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

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} at {self._endpoint.origin}>"
