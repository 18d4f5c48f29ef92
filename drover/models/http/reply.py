"""An HTTP response, whichever library received it."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass

import anyio
import httpx

LINGER_SECONDS = 0.25
"""How long to wait for the end of a body after its last event, so as to keep the connection."""


@dataclass(slots=True)
class Reply:
    """`headers` ignores case. Reading `chunks` fails with one of httpx's errors."""

    status: int
    reason: str
    headers: Mapping[str, str]
    chunks: AsyncIterator[bytes]

    @classmethod
    def of(cls, response: httpx.Response) -> "Reply":
        # A hook on a user's client may have read the body already.
        indirect = response.is_stream_consumed or "content-encoding" in response.headers
        chunks: AsyncIterator[bytes] = (
            response.aiter_bytes() if indirect else aiter(response.stream)  # type: ignore[arg-type]
        )
        return cls(response.status_code, response.reason_phrase, response.headers, chunks)

    async def drain(self, seconds: float) -> None:
        """Read to the end of the body, for at most this long, even if cancelled."""
        with anyio.move_on_after(seconds, shield=True), contextlib.suppress(httpx.HTTPError):
            async for _ in self.chunks:
                pass
