"""Requests to one host: its address, the token, its refusals, and trying again."""

import contextlib
import functools
import random
import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import Any, TypeVar, cast
from urllib.parse import quote

import anyio
import httpx
from pydantic import TypeAdapter, ValidationError

from drover.api.errors import ApiError, ApiTag
from drover.api.schemas import ErrorBody
from drover.models.http.failures import retry_after, unreachable
from drover.models.http.pool import Pool
from drover_effect import ConfigError, dump_json, limits, printable, require_id

T = TypeVar("T")

_IDLE_SECONDS = 60.0  # A host pings its streams every 15.
_TIMEOUTS = {"connect": 10.0, "read": _IDLE_SECONDS, "write": _IDLE_SECONDS}
_FROM_A_PROXY: dict[int, ApiTag] = {
    401: "AuthenticationError",
    403: "ForbiddenError",
    413: "TooLargeError",
    429: "OverloadedError",
    **dict.fromkeys((408, 502, 503, 504), "UnavailableError"),
}

_adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)


class PassingError(ApiError):
    """A failure that waiting may mend. If `in_doubt`, the host may have acted on the request."""

    retry_after = 0.0
    in_doubt = False


class Connection:
    """Redirects are never followed, so the token goes to this host and nowhere else."""

    def __init__(self, url: str, token: str | None, patience: float) -> None:
        self._base = _require_url(url)
        self.url = str(self._base).rstrip("/")
        self._origin = f"{self._base.scheme}://{self._base.netloc.decode()}"
        token = require_header("The token", token.strip()) if token else None
        self._headers = {"authorization": f"Bearer {token}"} if token else {}
        if not (isinstance(patience, int | float) and patience >= 0):
            raise ConfigError(f"patience is a number of seconds from 0, not {patience!r:.80}.")
        self._patience = patience

    async def ask(
        self,
        method: str,
        path: str,
        shape: type[T],
        *,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        body: object = None,
        is_idempotent: bool = True,
    ) -> T:
        """Make a request, again and again while its failure may pass and patience lasts."""
        content = None if body is None else _encoded(body)
        deadline, waits = anyio.current_time() + self._patience, backoff()
        while True:
            try:
                opening = self.open(method, path, query, headers, content, fresh=not is_idempotent)
                async with opening as response:
                    answer = await _read(response)
                return cast(T, parsed(_adapter(shape), answer or b"null"))
            except PassingError as error:
                if error.in_doubt and not is_idempotent:
                    advice = "The host may have acted: read the run before you ask again."
                    raise ApiError(error.tag, f"{error.message} {advice}") from None
                wait = error.retry_after + next(waits)
                if anyio.current_time() + wait > deadline:
                    raise ApiError(error.tag, error.message) from None
            await anyio.sleep(wait)

    @contextlib.asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        content: bytes | None = None,
        *,
        fresh: bool = False,
    ) -> AsyncIterator[httpx.Response]:
        """One attempt. Gives a response that is a success, with its body still to read."""
        request = httpx.Request(
            method,
            self.url + path,
            params={name: value for name, value in (query or {}).items() if value is not None},
            headers={**self._headers, **(headers or {})}
            | ({"content-type": "application/json"} if content else {}),
            content=content,
            extensions={"timeout": _TIMEOUTS},
        )
        pool = await Pool.of_this_loop()
        try:
            async with pool.transport(self._origin, fresh=fresh) as transport:
                response = await transport.handle_async_request(request)
                if not response.is_success:
                    raise _refusal(response, await _read(response))
                yield response
                await response.aclose()
        except (httpx.HTTPError, OSError) as error:
            failure = unreachable(error, self._origin, _IDLE_SECONDS)
            if not failure.retryable:
                raise ApiError("UnavailableError", str(failure)) from None
            passing = PassingError("UnavailableError", str(failure))
            passing.in_doubt = not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            raise passing from None


def backoff() -> Iterator[float]:
    """Growing waits, spread so that clients do not all return at once."""
    longest = 0.05
    while True:
        yield random.uniform(longest / 2, longest)
        longest = min(longest * 2, 2.0)


def parsed(adapter: TypeAdapter[T], answer: bytes) -> T:
    try:
        return adapter.validate_json(answer)
    except ValidationError:
        said = printable(answer[:200].decode(errors="replace"))
        raise ApiError("InternalError", f"This is no answer of a drover host: {said}") from None


def segment(name: str, value: str) -> str:
    """An id as one segment of a path. A bare `..` would climb out of it."""
    return quote(require_id(name, value), safe="").replace(".", "%2E")


def require_header(name: str, value: str) -> str:
    if not (isinstance(value, str) and re.fullmatch("[!-~]([ -~]*[!-~])?", value)):
        raise ConfigError(f"{name} must be printable ASCII, with no space at either end.")
    return value


def _require_url(url: str) -> httpx.URL:
    with contextlib.suppress(httpx.InvalidURL, TypeError):
        base = httpx.URL(url)
        is_plain = not (base.userinfo or base.query or base.fragment)
        if base.scheme in ("http", "https") and base.host and is_plain:
            return base
    # Not quoted, since it may hold a password.
    raise ConfigError("A host's URL looks like http://127.0.0.1:8000, with no user or query.")


def _encoded(body: object) -> bytes:
    try:
        return dump_json(body)
    except ValueError as error:
        raise ConfigError(f"The request cannot be sent as JSON: {error}") from None


def require_within_limit(size: int) -> None:
    if size > limits.RESPONSE_BYTES:
        most = limits.RESPONSE_BYTES // limits.MIB
        raise ApiError("TooLargeError", f"The host's answer is over the limit of {most} MiB.")


async def _read(response: httpx.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        require_within_limit(len(body))
    return bytes(body)


def _refusal(response: httpx.Response, body: bytes) -> ApiError:
    status = response.status_code
    try:
        said = _adapter(ErrorBody).validate_json(body).error
        error, in_doubt = (
            ApiError(said.tag, printable(said.message, 4000)),
            said.tag == "StorageError",
        )
    except ValidationError:
        tag = _FROM_A_PROXY.get(status, "InternalError" if status >= 500 else "RequestError")
        advice = " Redirects are not followed: correct the URL." if response.is_redirect else ""
        error = ApiError(tag, f"HTTP {status}, which did not come from a drover host.{advice}")
        in_doubt = status != 429
    if error.status not in (429, 503):
        return error
    passing = PassingError(error.tag, error.message)
    passing.retry_after, passing.in_doubt = retry_after(response.headers) or 0.0, in_doubt
    return passing
