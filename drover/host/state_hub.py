"""A host's rooms, and the tasks that bring them each change and run the user's hook."""

import contextlib
import logging
from collections import Counter, deque
from collections.abc import AsyncIterator, Iterator
from typing import Any

import anyio

from drover.concurrency.notifier import Notifier
from drover.host.hooks import call_hook
from drover.state.definition import Change, Definition
from drover.state.room import Room
from drover_effect import Blocking, StateStore, StorageError

log = logging.getLogger("drover.host")

_POLL_SECONDS = 0.1
_RETRY_SECONDS = 1
_LAST_HOOKS_SECONDS = 3
_HOOK_BACKLOG_BYTES = 64 * 2**20
_CHANGE_OVERHEAD_BYTES = 512


class StateHub:
    def __init__(
        self, definition: Definition[Any], store: StateStore, blocking: Blocking | None = None
    ) -> None:
        self.blocking = blocking
        self._definition = definition
        self._store = store
        self._rooms: dict[str, Room] = {}
        self._users = Counter[str]()
        self._unshown, self._unhooked = deque[Change](), deque[Change]()
        self._unhooked_bytes = 0
        self._heard, self._hooks_changed, self._opened = Notifier(), Notifier(), Notifier()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        unwatch = self._definition.watch(self._store, self._hear)
        self._definition.hosted.add(self._store)
        error: Exception | None = None
        async with anyio.create_task_group() as tasks:
            for task in (self._show_changes, self._poll, self._run_hooks):
                tasks.start_soon(task)
            try:
                yield
            except Exception as raised:
                error = raised  # Kept from the task group, which would wrap it.
            finally:
                self._definition.hosted.discard(self._store)
                unwatch()
            with anyio.move_on_after(_LAST_HOOKS_SECONDS):
                await self._hooks_changed.wait(lambda: not (self._unshown or self._unhooked))
            tasks.cancel_scope.cancel()
        if error:
            raise error

    @contextlib.contextmanager
    def room(self, stored_id: str) -> Iterator[Room]:
        if stored_id not in self._rooms:
            self._rooms[stored_id] = Room(self._definition, self._store, stored_id)
            self._opened.notify()
        self._users[stored_id] += 1
        try:
            yield self._rooms[stored_id]
        finally:
            self._users[stored_id] -= 1
            if not self._users[stored_id]:
                del self._users[stored_id], self._rooms[stored_id]

    def _hear(self, change: Change) -> None:
        """Called in the writer's thread."""
        self._unshown.append(change)
        self._heard.notify()

    async def _show_changes(self) -> None:
        while True:
            await self._heard.wait(lambda: bool(self._unshown))
            change = self._unshown.popleft()
            if room := self._rooms.get(change.conversation_id):
                room.show(change)
            self._queue_hook(change)

    def _queue_hook(self, change: Change) -> None:
        if self._unhooked_bytes > _HOOK_BACKLOG_BYTES:
            log.error("on_change is too far behind, and misses a change.")
        elif self._definition.on_change:
            self._unhooked.append(change)
            self._unhooked_bytes += _weight(change)
        self._hooks_changed.notify()

    async def _run_hooks(self) -> None:
        while hook := self._definition.on_change:
            await self._hooks_changed.wait(lambda: bool(self._unhooked))
            change = self._unhooked[0]
            try:
                await call_hook(self.blocking, hook, change)
            except Exception:
                log.exception("on_change failed for the state of %r", change.conversation_id)
            self._unhooked_bytes -= _weight(self._unhooked.popleft())
            self._hooks_changed.notify()

    async def _poll(self) -> None:
        """For the changes of other processes."""
        while True:
            await self._opened.wait(lambda: bool(self._rooms))
            await anyio.sleep(_POLL_SECONDS)
            rooms = self._rooms.copy()
            try:
                stamps = await self._store.stamps(list(rooms))
            except StorageError as error:
                log.error("Cannot look for changes of state: %s", error)
                await anyio.sleep(_RETRY_SECONDS)
                continue
            for stored_id, room in rooms.items():
                if room.peers and stamps.get(stored_id) != room.shown.stamp:
                    await _refresh(room)


async def _refresh(room: Room) -> None:
    try:
        await room.refresh()
    except Exception as error:  # A type's own validators may raise anything.
        log.error("Cannot read a state for its clients", exc_info=error)
        room.close_all(1011, "The state cannot be read.")


def _weight(change: Change) -> int:
    return len(change.stored.body or b"") + _CHANGE_OVERHEAD_BYTES
