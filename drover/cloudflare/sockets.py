"""Serving a WebSocket of workerd's with an ASGI app."""

import asyncio
import contextlib
import logging
from typing import Any

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message

from drover.cloudflare.platform.asgi import scope_of
from drover.cloudflare.platform.interop import callback, from_js, js, to_js

log = logging.getLogger("drover.host")

_BACKLOG_FRAMES, _BACKLOG_SIZE = 4096, 16 * 2**20
_UNSENT_BYTES, _DRAIN_SECONDS = 2**20, 0.05
_NORMAL, _TRY_LATER = 1000, 1013

_serving: set[asyncio.Task[None]] = set()  # A loop holds its tasks only weakly.


def is_upgrade(connection: HTTPConnection) -> bool:
    return connection.headers.get("upgrade", "").lower() == "websocket"


async def upgrade(app: ASGIApp, request: Any) -> Any:
    """Gives the answer to the handshake. The app goes on in a task of its own."""
    socket = _Socket()
    task = asyncio.create_task(socket.serve(app, scope_of(request) | {"type": "websocket"}))
    _serving.add(task)
    task.add_done_callback(_serving.discard)
    return await socket.handshake


class _Socket:
    def __init__(self) -> None:
        self.handshake: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._server: Any = None
        self._is_closed = False
        self._unread = asyncio.Queue[Message]()
        self._unread_size = 0
        self._unread.put_nowait({"type": "websocket.connect"})

    async def serve(self, app: ASGIApp, scope: dict[str, Any]) -> None:
        try:
            await app(scope, self._receive, self._send)
        except Exception:
            log.exception("A WebSocket failed.")
        finally:
            self._close(_NORMAL)

    async def _receive(self) -> Message:
        message = await self._unread.get()
        self._unread_size -= len(message.get("text") or message.get("bytes") or "")
        return message

    async def _send(self, message: Message) -> None:
        match message["type"]:
            case "websocket.accept":
                self._accept(message.get("subprotocol"))
            case "websocket.close":
                self._close(message.get("code", _NORMAL), message.get("reason") or "")
            case "websocket.send" if not self._is_closed:
                self._server.send(to_js(message.get("text") or message.get("bytes") or ""))
                await self._drain()

    async def _drain(self) -> None:
        """workerd queues without bound, and has no event for a queue that has become short."""
        while not self._is_closed and self._server.bufferedAmount > _UNSENT_BYTES:
            await asyncio.sleep(_DRAIN_SECONDS)

    def _accept(self, protocol: str | None) -> None:
        client, self._server = js.Object.values(js.WebSocketPair.new())
        self._server.binaryType = "arraybuffer"
        self._server.accept()
        self._server.addEventListener("message", callback(self._hear))
        for ending in ("close", "error"):
            self._server.addEventListener(ending, callback(lambda _: self._close(_NORMAL)))
        headers = {"sec-websocket-protocol": protocol} if protocol else {}
        self._answer(status=101, webSocket=client, headers=headers)

    def _hear(self, event: Any) -> None:
        """workerd cannot make a sender wait, so one that is too far ahead is sent away."""
        if self._unread.qsize() > _BACKLOG_FRAMES or self._unread_size > _BACKLOG_SIZE:
            self._close(_TRY_LATER, "Too many frames are waiting.")
        elif not self._is_closed:
            frame = from_js(event.data)
            self._unread_size += len(frame)
            kind = "text" if isinstance(frame, str) else "bytes"
            self._unread.put_nowait({"type": "websocket.receive", kind: frame})

    def _close(self, code: int, reason: str = "") -> None:
        if self._is_closed:
            return
        self._is_closed = True
        self._unread.put_nowait({"type": "websocket.disconnect", "code": code})
        if self._server is None:
            self._answer(status=403)
        else:
            with contextlib.suppress(Exception):  # The connection is gone already.
                self._server.close(code, reason)

    def _answer(self, **options: Any) -> None:
        if not self.handshake.done():
            self.handshake.set_result(js.Response.new(None, to_js(options)))
