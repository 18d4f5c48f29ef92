"""The `aiohttp` extra."""

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport


class Transport(AiohttpTransport):
    """httpx-aiohttp's, which passes on some of aiohttp's errors as they are."""

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        try:
            return await super().handle_async_request(request)
        except aiohttp.ClientError as error:  # Its text may quote the URL.
            raise httpx.RemoteProtocolError(type(error).__name__) from error
