"""What to send to whom, among the clients of one conversation. The sockets are the caller's."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import anyio
from pydantic_core import from_json

from drover.state import frames
from drover.state.codec import misfit
from drover.state.definition import Change, Definition
from drover.state.operations import StateOperations
from drover.state.waiting import Waiting
from drover_effect import (
    ForeignConversationError,
    InputValidationError,
    Invalid,
    StateStore,
    StorageError,
    StoredState,
    ToolError,
)

log = logging.getLogger("drover")

TOO_LARGE, NOT_FOUND = 1009, 4404


class Socket(Protocol):
    """Neither method waits or raises."""

    def send(self, frame: str) -> None: ...

    def close(self, code: int, reason: str) -> None: ...


@dataclass(eq=False, slots=True, kw_only=True)
class Peer:
    """A connected client, and the `source` of the changes that it makes.

    Attributes:
        tenant: Its caller's tenant.
        principal: Who it is.
        conversation_id: As its tenant calls it.
    """

    tenant: str | None
    principal: str
    conversation_id: str
    socket: Socket = field(repr=False)
    reaches: Callable[[str | None], bool] = field(repr=False)
    wants_echo: bool = field(default=False, repr=False)

    def may_see(self, stored: StoredState) -> bool:
        """Asked at each change: someone else may have begun the conversation since the last."""
        return not stored.is_taken or self.reaches(stored.owner)


class Room:
    """Pass it this process's changes with `show`, and `refresh` it for those of others."""

    def __init__(self, definition: Definition[Any], store: StateStore, stored_id: str) -> None:
        self.peers: dict[Peer, None] = {}
        self.shown = StoredState()
        self._definition = definition
        self._id = stored_id
        self._state = StateOperations(definition, lambda: (store, stored_id), Waiting())
        self._frame = frames.state(definition.initial)
        self._turn = anyio.Lock(fast_acquire=True)
        self._broadcasts = 0
        self._arrivals: dict[Peer, int | None] = {}

    async def join(self, peer: Peer) -> None:
        await self.refresh()
        if self._admits(peer):
            self.peers[peer] = None
            peer.socket.send(frames.identity(peer.conversation_id))
            peer.socket.send(self._frame)

    def leave(self, peer: Peer) -> None:
        self.peers.pop(peer, None)

    def close_all(self, code: int, reason: str) -> None:
        for peer in tuple(self.peers):
            self._close(peer, code, reason)

    async def refresh(self) -> None:
        """Catch up with the storage, which a deletion or a restore may have taken backwards."""
        async with self._turn:  # Or a client's write could come back to it with no source.
            before = self.shown
            stored, _ = await self._state.read()
            if self.shown is before or stored.version > self.shown.version:
                self._broadcast(stored, None)

    def show(self, change: Change) -> None:
        if change.stored.version > self.shown.version:
            self._broadcast(change.stored, change.source)

    async def receive(self, peer: Peer, frame: str | bytes, *, may_write: bool) -> None:
        if len(frame.encode() if isinstance(frame, str) else frame) > frames.MAX_FRAME_BYTES:
            self._close(peer, TOO_LARGE, f"A frame has at most {frames.MAX_FRAME_BYTES:,} bytes.")
            return
        self._arrivals[peer] = self._broadcasts
        try:
            if (wanted := frames.wanted_in(frame)) is None:
                return
            if not may_write:
                raise InputValidationError("Connection is readonly")
            await self._write(peer, wanted)
        except ForeignConversationError:
            self._turn_away(peer)
        except Exception as error:
            if peer in self.peers:
                peer.socket.send(frames.error(self._reason(error)))
                peer.socket.send(self._frame)  # The client has applied its own write already.
        finally:
            del self._arrivals[peer]

    async def _write(self, peer: Peer, wanted: bytes) -> None:
        codec = self._definition.codec
        try:
            body = codec.encode(codec.decode(wanted))
        except Invalid as reason:
            raise misfit(reason) from None
        if from_json(body) != from_json(wanted):
            self._arrivals[peer] = None

        def if_its_own(stored: StoredState, _: object) -> bytes:
            if not peer.may_see(stored):
                raise ForeignConversationError("This conversation is someone else's.")
            return body

        async with self._turn:
            stored = await self._state.change(if_its_own, peer, peer.principal)
            self.show(Change(self._id, stored, peer))

    def _broadcast(self, stored: StoredState, source: object) -> None:
        before, self.shown = self.shown, stored
        frame = self._frame
        if stored.stamp != before.stamp:
            self._frame = frames.state(stored.body or self._definition.initial)
        is_news = self._frame != frame or (stored.version > 0 and stored.stamp != before.stamp)
        for peer in tuple(self.peers):
            if self._admits(peer) and is_news and not (peer is source and self._has_it(peer)):
                peer.socket.send(self._frame)
        self._broadcasts += is_news

    def _has_it(self, sender: Peer) -> bool:
        """Not if the type altered its value, or if it was sent another while its own waited."""
        return not sender.wants_echo and self._arrivals.get(sender) == self._broadcasts

    def _admits(self, peer: Peer) -> bool:
        if not (may_see := peer.may_see(self.shown)):
            self._turn_away(peer)
        return may_see

    def _turn_away(self, peer: Peer) -> None:
        self._close(peer, NOT_FOUND, "There is no such conversation.")

    def _close(self, peer: Peer, code: int, reason: str) -> None:
        self.leave(peer)
        peer.socket.close(code, reason)

    def _reason(self, error: Exception) -> str:
        """A fault's own text is for the log."""
        if isinstance(error, InputValidationError | ToolError | ValueError):
            return str(error)[:2000] or "State update rejected"
        log.error("A client's change to the state of %r failed", self._id, exc_info=error)
        return "The storage failed" if isinstance(error, StorageError) else "State update rejected"
