"""Feeding a response's body to a protocol's decoder."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from typing import Any

import httpx

from drover.models.http.failures import refused, reported, request_id
from drover.models.http.reply import Reply
from drover.models.http.sse import EventReader, too_large
from drover_effect import ModelError, ModelResponse, limits, parse_json, printable

_ERROR_BODY_BYTES = 64 * 1024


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


async def read_reply(reply: Reply, decoder: Decoder) -> ModelResponse:
    """Decode the body, as far as its last event."""
    try:
        return await _read(reply, decoder)
    except ModelError as error:
        if found := request_id(reply.headers):
            error.args = (f"{error} Request id: {found}.",)
        raise


async def _read(reply: Reply, decoder: Decoder) -> ModelResponse:
    try:
        if not 200 <= reply.status < 300:
            body = b""
            with contextlib.suppress(httpx.HTTPError):  # The status is enough to go by.
                body = await _read_up_to(reply.chunks, _ERROR_BODY_BYTES)
            raise refused(reply, body)
        await _decode(reply.chunks, decoder)
        return decoder.finish()
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        said = printable(f"{type(error).__name__}: {error}", 200)
        raise ModelError(f"The response is malformed ({said}).", retryable=True) from error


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
