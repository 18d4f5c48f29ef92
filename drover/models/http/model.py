"""The base of every model that is reached over HTTP."""

import contextlib
import dataclasses
import itertools
import operator
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping

import httpx

from drover.models.concurrency_limits import gate_for
from drover.models.http.connecting import TransportName, chosen_transport
from drover.models.http.encoder import Encoder
from drover.models.http.endpoint import endpoint
from drover.models.http.failures import is_overflow
from drover.models.http.sending import Headers, Sender
from drover.models.http.streaming import Decoder
from drover.models.prices import listed_price
from drover.models.provider import Provider
from drover.models.windows import context_window
from drover_effect import ConfigError, Deltas, ModelError, ModelRequest, ModelResponse, Usage

_SHORTEST_SECRET = 6  # Placeholders such as "x" or "none" also occur in ordinary words.
_FRAMING = frozenset({"host", "content-length", "transfer-encoding"})
_NO_LIMIT = contextlib.nullcontext()


class HttpModel(ABC):
    """A protocol supplies the path, the headers, an encoder and a decoder.

    Args:
        model: The provider's name for the model, which is passed through as it is.
        base_url: By default, from the environment.
        api_key: By default, from the environment, unless `base_url` names another server.
        client: A client of your own, in place of drover's connections. Use it on one loop only.
        transport: `httpx` or `aiohttp`. By default, from `DROVER_HTTP_TRANSPORT`, or else the
            first. aiohttp needs asyncio, so a run on trio always uses httpx.
        idle_timeout: Seconds of silence after which a request counts as failed.
    """

    provider: Provider
    schema_refusal = re.compile(
        r"HTTP 4(00|22): .*(\bschema|json_schema|grammar|(output|response).(config|format))", re.I
    )

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        client: httpx.AsyncClient | None = None,
        transport: TransportName | None = None,
        idle_timeout: float = 300.0,
    ) -> None:
        if not (isinstance(idle_timeout, int | float) and idle_timeout > 0):
            raise ConfigError(f"idle_timeout must be a number above zero, not {idle_timeout!r}.")
        if not isinstance(client, httpx.AsyncClient | None):
            raise ConfigError(f"client must be an httpx.AsyncClient, not {type(client).__name__}.")
        self.model = model
        self.name = f"{self.provider.name}:{model}"
        base_url, self._key = self.provider.locate(base_url, api_key)
        self._sender = Sender(
            endpoint(base_url, self.path()), client, chosen_transport(transport), idle_timeout
        )
        self._headers = self._headers_with({})

    @abstractmethod
    def path(self) -> str: ...

    @abstractmethod
    def headers(self, key: str) -> dict[str, str]:
        """With names in lower case."""

    @abstractmethod
    def encoder(self) -> Encoder:
        """A new one, for one run."""

    @abstractmethod
    def decoder(self, deltas: Deltas) -> Decoder:
        """A new one, for one response."""

    async def respond(self, request: ModelRequest, deltas: Deltas) -> ModelResponse:
        """Only the server knows whether it can force a schema. If not, the run goes without."""
        refused = (self, "refused the schema")
        if request.output_schema and refused not in request.memo:
            try:
                return await self._send(request, deltas)
            except ModelError as error:
                if error.context_exceeded or not self.schema_refusal.search(str(error)):
                    raise
            request.memo[refused] = True
        if request.output_schema:
            request = dataclasses.replace(request, output_schema=None)
        return await self._send(request, deltas)

    async def _send(self, request: ModelRequest, deltas: Deltas) -> ModelResponse:
        if (encoder := request.memo.get(self)) is None:
            encoder = request.memo[self] = self.encoder()
        extra = request.settings.extra_headers
        headers = self._headers_with(extra) if extra else self._headers
        try:
            async with gate_for(self.provider.name) or _NO_LIMIT:
                body = encoder.encode(request)
                return await self._sender.post(headers, body, self.decoder(deltas))
        except ModelError as error:
            said = _without(str(error), [self._key, *(extra or {}).values()])
            raise ModelError(
                f"{self.name}: {said}",
                retryable=error.retryable,
                retry_after=error.retry_after,
                context_exceeded=is_overflow(said, error),
            ) from None

    @property
    def context_window(self) -> int | None:
        """The most tokens of input, if drover knows it."""
        return context_window(self.model)

    def check(self, request: ModelRequest) -> None:
        """Raise the `ConfigError` that a request with these settings would."""
        self.encoder().encode(request)

    def price(self, usage: Usage) -> float | None:
        """The cost in US dollars by the provider's list, or `None` if that is unknown."""
        if self.provider.reports_cost and not usage.total_tokens:
            return 0.0
        price_list = self.provider.price_list
        return listed_price(price_list, self.model, usage) if price_list else None

    def _headers_with(self, extra: Mapping[str, str]) -> Headers:
        if framing := _FRAMING & extra.keys():
            raise ConfigError(f"extra_headers cannot set {', '.join(framing)}.")
        headers = {"content-type": "application/json", "user-agent": "drover"}
        return {**headers, **self.headers(self._key), **extra}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} at {self._sender.endpoint.origin}>"


def _without(message: str, secrets: Iterable[str]) -> str:
    """Some servers quote the key that they refuse. A long quotation is cut, maybe in the key."""
    for secret in (value.removeprefix("Bearer ") for value in secrets):
        if len(secret) >= _SHORTEST_SECRET:
            start, rest = secret[:_SHORTEST_SECRET], secret[_SHORTEST_SECRET:]
            first, *others = message.split(start)
            ends = (other[_shared_length(other, rest) :] for other in others)
            message = "[key]".join([first, *ends])
    return message


def _shared_length(one: str, other: str) -> int:
    return sum(itertools.takewhile(bool, map(operator.eq, one, other)))
