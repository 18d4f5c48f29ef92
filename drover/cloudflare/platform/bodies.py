"""Headers and bodies, as requests and responses both have them."""

from collections.abc import Iterable
from typing import Any

from drover.cloudflare.platform.interop import js, settled, to_js

RawHeaders = Iterable[tuple[bytes, bytes]]


def headers_to_js(headers: RawHeaders) -> Any:
    pairs = [[name.decode(), value.decode(errors="replace")] for name, value in headers]
    return js.Headers.new(to_js(pairs))


def headers_from_js(headers: Any) -> list[tuple[bytes, bytes]]:
    pairs = js.Array.from_(headers).to_py()
    return [(name.encode(), value.encode(errors="replace")) for name, value in pairs]


class Chunks:
    """The body of a JavaScript request or response."""

    def __init__(self, message: Any) -> None:
        self._reader = message.body.getReader() if message.body else None

    async def next(self) -> bytes | None:
        """`None` at the end. Raises `JsError` if the body was cut off."""
        if self._reader is None:
            return None
        chunk = await settled(self._reader.read())
        if chunk.done:
            self._reader = None
            return None
        return chunk.value.to_bytes()  # type: ignore[no-any-return]

    @property
    def has_ended(self) -> bool:
        return self._reader is None
