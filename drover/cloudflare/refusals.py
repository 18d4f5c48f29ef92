"""Refusing a request or a socket before any route has it."""

from typing import Any

from starlette.requests import HTTPConnection
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket

from drover.cloudflare.platform.bodies import headers_to_js
from drover.cloudflare.platform.interop import js, to_js
from drover.cloudflare.sockets import upgrade
from drover.host.replies import refuse
from drover.host.state_sockets import accept, closing_for


async def refuse_request(connection: HTTPConnection, error: Exception) -> Any:
    told = await refuse(connection, error)
    options = {"status": told.status_code, "headers": headers_to_js(told.raw_headers)}
    return js.Response.new(to_js(told.body), to_js(options))


async def refuse_socket(request: Any, error: Exception) -> Any:
    """With a close code, as a host does: a browser cannot see why a handshake failed."""

    async def close(scope: Scope, receive: Receive, send: Send) -> None:
        socket = WebSocket(scope, receive, send)
        await accept(socket)
        await socket.close(*closing_for(error))

    return await upgrade(close, request)
