"""Feeding a response's body to a protocol's decoder."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from typing import Any

import anyio
import httpx

from drover.models.http.failures import refused, reported
from drover.models.http.sse import EventReader, too_large
from drover_effect import ModelError, ModelResponse, limits, parse_json, printable

_ERROR_BODY_BYTES = 64 * 1024
_LINGER_SECONDS = 0.25


class Decoder(ABC):
    """Builds one response from a stream's events.

    Attributes:
        done: The last event has come.
        skipped: An event that begins with one of these is of no use, and is not parsed.
    """

    done = False
    skipped: tuple[bytes, ...] = ()

    @abstractmethod
    def feed(self, event: Any) -> None: ...

    @abstractmethod
    def finish(self) -> ModelResponse:
        """The response. Raises `CutShort` if the stream stopped short of one."""


class CutShort(ModelError):
    def __init__(self) -> None:
        super().__init__("The response ended before it was complete.", retryable=True)


async def read_response(response: httpx.Response, decoder: Decoder) -> ModelResponse:
    """Decode the body, and leave its connection closed or ready for another request."""
    # A hook on a user's client may have read the body already.
    indirect = response.is_stream_consumed or "content-encoding" in response.headers
    chunks: AsyncIterator[bytes] = (
        response.aiter_bytes() if indirect else aiter(response.stream)  # type: ignore[arg-type]
    )
    try:
        if not response.is_success:
            body = b""
            with contextlib.suppress(httpx.HTTPError):  # The status is enough to go by.
                body = await _read_up_to(chunks, _ERROR_BODY_BYTES)
            raise refused(response, body)
        await _decode(chunks, decoder)
        return decoder.finish()
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        said = printable(f"{type(error).__name__}: {error}", 200)
        raise ModelError(f"The response is malformed ({said}).", retryable=True) from error
    finally:
        # Reading on to the end keeps the connection. Being cut off inside the read unwinds
        # httpcore's nested generators, which would otherwise be left to the garbage collector.
        linger = _LINGER_SECONDS if decoder.done else 0
        with anyio.move_on_after(linger, shield=True), contextlib.suppress(httpx.HTTPError):
            async for _ in chunks:
                pass


async def _decode(chunks: AsyncIterator[bytes], decoder: Decoder) -> None:
    reader, size = EventReader(), 0
    head = b""  # The start of the body, which says whether it is a stream at all.
    async for chunk in chunks:
        size += len(chunk)
        if size > limits.RESPONSE_BYTES:
            raise too_large("The response", limits.RESPONSE_BYTES)
        if not head and (head := chunk.lstrip()[:1]) in (b"{", b"[", b"<"):
            _decode_whole(chunk + await _read_up_to(chunks, limits.STREAM_EVENT_BYTES), decoder)
            return
        if _feed(reader.feed(chunk), decoder):
            return
    _feed(reader.end(), decoder)


def _feed(events: list[bytes], decoder: Decoder) -> bool:
    for data in events:
        if data[:6] == b"[DONE]":
            decoder.done = True
        elif data and not data.startswith(decoder.skipped):
            decoder.feed(parse_json(data))
        if decoder.done:
            return True
    return False


def _decode_whole(body: bytes, decoder: Decoder) -> None:
    """Some servers ignore `stream`, and some answer 200 with an error or a page."""
    if len(body) > limits.STREAM_EVENT_BYTES:
        raise too_large("The response", limits.STREAM_EVENT_BYTES)
    if body.lstrip()[:1] == b"<":
        raise ModelError("The server answered with a web page. Check the base URL.")
    whole = parse_json(body)
    for event in whole if isinstance(whole, list) else [whole]:  # Google's is a list of chunks.
        if isinstance(event, dict):
            decoder.feed(event)
    try:
        decoder.finish()
    except CutShort:
        raise reported(whole[0] if isinstance(whole, list) and whole else whole) from None


async def _read_up_to(chunks: AsyncIterator[bytes], limit: int) -> bytes:
    """The rest of the body, or just over `limit` bytes of it."""
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > limit:
            break
    return bytes(body)
