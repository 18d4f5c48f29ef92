"""A conversation's state over Starlette's WebSockets."""

import contextlib
from collections import deque
from collections.abc import Awaitable, Callable
from urllib.parse import unquote_to_bytes

import anyio
import anyio.lowlevel
from starlette.requests import HTTPConnection
from starlette.websockets import WebSocket, WebSocketDisconnect

from drover.api.errors import ApiError
from drover.concurrency.notifier import Notifier
from drover.host.access import Access, Caller
from drover.host.hooks import call_hook
from drover.host.replies import api_error
from drover.host.routes import id_in
from drover.host.service import Service, tenant_for
from drover.host.state_hub import StateHub
from drover.state.room import Peer, Room
from drover_effect import conversation_id_of

MayWriteState = Callable[[Caller, str], bool | Awaitable[bool]]
"""Whether this caller may change this conversation's state. It is asked for each frame."""

_PROTOCOL, _BEARER = "drover", "bearer."
_RESTARTING, _TRY_LATER = 1012, 1013
_BACKLOG_FRAMES, _BACKLOG_CHARS = 256, 4 * 2**20
_CLOSING_SECONDS = 2


class Outbox:
    """One socket's unsent frames. A client that falls too far behind misses the oldest."""

    def __init__(self) -> None:
        self.closing: tuple[int, str] | None = None
        self.scope = anyio.CancelScope()
        self._frames = deque[str]()
        self._chars = 0
        self._changed = Notifier()

    def send(self, frame: str) -> None:
        self._frames.append(frame)
        self._chars += len(frame)
        while len(self._frames) > _BACKLOG_FRAMES or self._chars > _BACKLOG_CHARS:
            self._chars -= len(self._frames.popleft())
        self._changed.notify()

    def close(self, code: int, reason: str) -> None:
        self.closing = self.closing or (code, reason)
        self.scope.cancel()

    async def pour_into(self, socket: WebSocket) -> None:
        with contextlib.suppress(WebSocketDisconnect, RuntimeError):  # Either is a closed socket.
            while True:
                await self._changed.wait(lambda: bool(self._frames))
                frame = self._frames.popleft()
                self._chars -= len(frame)
                await socket.send_text(frame)


class StateSockets:
    def __init__(
        self, hub: StateHub, service: Service, access: Access, may_write: MayWriteState | None
    ) -> None:
        self._hub = hub
        self._service = service
        self._access = access
        self._may_write = may_write
        self._open: set[Outbox] = set()

    def close_all(self) -> None:
        for outbox in self._open:
            outbox.close(_RESTARTING, "The host is shutting down.")

    async def serve(self, socket: WebSocket) -> None:
        try:
            self._access.require_known_origin(socket)
        except ApiError:
            await socket.close()
            return
        # Other refusals are close codes: a browser cannot see why a handshake failed, and retries.
        await accept(socket)
        outbox = Outbox()
        self._open.add(outbox)
        try:
            with outbox.scope:
                await self._attend(socket, outbox)
        except Exception as error:
            outbox.close(*closing_for(error))
        finally:
            self._open.remove(outbox)
        if outbox.closing:
            gone = contextlib.suppress(WebSocketDisconnect, RuntimeError)
            with anyio.move_on_after(_CLOSING_SECONDS), gone:
                await socket.close(*outbox.closing)

    async def _attend(self, socket: WebSocket, outbox: Outbox) -> None:
        if self._service.refusal:
            raise ApiError("UnavailableError", self._service.refusal)
        caller = await self._access.caller(with_bearer(socket))
        name, tenant = id_in(socket), tenant_for(caller, socket.query_params.get("tenant"))
        peer = Peer(
            tenant=tenant,
            principal=caller.principal,
            conversation_id=name,
            socket=outbox,
            reaches=lambda owner: caller.reaches(tenant, owner),
            wants_echo=socket.query_params.get("echo") == "true",
        )
        with self._hub.room(conversation_id_of(tenant, name)) as room:
            try:
                await room.join(peer)
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(outbox.pour_into, socket)
                    try:
                        await self._listen(socket, room, peer, caller)
                    except Exception as error:
                        outbox.close(*closing_for(error))
                    tasks.cancel_scope.cancel()
            finally:
                room.leave(peer)

    async def _listen(self, socket: WebSocket, room: Room, peer: Peer, caller: Caller) -> None:
        while peer in room.peers:
            message = await socket.receive()
            if message["type"] == "websocket.disconnect":
                return
            allowed = self._may_write and await call_hook(
                self._hub.blocking, self._may_write, caller, peer.conversation_id
            )
            frame = message.get("text") or message.get("bytes") or ""
            await room.receive(peer, frame, may_write=allowed is True)
            await anyio.lowlevel.checkpoint()  # Frames that are ready must not keep the loop.


async def accept(socket: WebSocket) -> None:
    await socket.accept(_PROTOCOL if _PROTOCOL in _offered(socket) else None)


def closing_for(error: Exception) -> tuple[int, str]:
    """Clients stop for good at a code from 4000, and come back after any other."""
    told = api_error(error)
    reason = told.message.encode()[:120].decode(errors="ignore")
    return 4000 + told.status if told.status < 500 else _TRY_LATER, reason


def _offered(socket: HTTPConnection) -> list[str]:
    headers = socket.headers.getlist("sec-websocket-protocol")
    return [name.strip() for header in headers for name in header.split(",")]


def with_bearer(socket: HTTPConnection) -> HTTPConnection:
    """The only header that a page can set is the subprotocols. Unlike a query, it is not logged."""
    tokens = [name.removeprefix(_BEARER) for name in _offered(socket) if name.startswith(_BEARER)]
    added = [(b"authorization", b"Bearer " + unquote_to_bytes(token)) for token in tokens[:1]]
    return HTTPConnection({**socket.scope, "headers": [*added, *socket.scope["headers"]]})
