"""Reading and changing one conversation's state."""

import contextlib
import functools
import inspect
import logging
import random
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Generic, TypeVar

from drover.state.definition import Address, Change, Definition, not_awaitable
from drover.state.waiting import Waiting
from drover_effect import (
    ConfigError,
    InputValidationError,
    Invalid,
    StorageError,
    StoredState,
    mint,
)

T = TypeVar("T")

SERVER = "server"

log = logging.getLogger("drover")

_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.001, 0.1

_deciding = ContextVar[Address | None]("deciding", default=None)


class StateOperations(Generic[T]):
    """The async forms of a `State`'s methods. `owner` gets a conversation that a change begins."""

    def __init__(
        self,
        definition: Definition[T],
        address: Callable[[], Address],
        waiting: Waiting,
        owner: str | None = None,
    ) -> None:
        self._definition = definition
        self._address = address
        self._waiting = waiting
        self._owner = owner
        self._cached: StoredState | None = None

    async def get(self) -> T:
        """The present value, as a copy of your own. The first call stores `initial`."""
        stored, value = await self.read()
        while stored.body is None:
            seed = replace(stored, stamp=mint("state"), body=self._definition.initial)
            if await self._swap(stored, seed):
                break
            stored, value = await self.read()
        return value

    async def set(self, value: T, source: Any = SERVER) -> None:
        """Validate, store and announce `value`. If this raises, nothing is announced."""
        body = self._definition.codec.encode(value)
        await self.change(lambda *_: body, source, self._owner)

    async def update(self, function: Callable[[T], T], source: Any = SERVER) -> T:
        """Set what `function` makes of the present value, and return it. No write is lost.

        If another writer comes first, `function` is called again, so it must have no side effect.
        """
        if not callable(function):
            raise ConfigError(f"update takes a function, not {type(function).__name__}. Use set.")
        codec = self._definition.codec
        stored = await self.change(
            lambda _, value: codec.encode(not_awaitable("update's function", function(value))),
            source,
            self._owner,
        )
        return self._value_of(stored)

    async def read(self) -> tuple[StoredState, T]:
        """What is stored, and its value. Unlike `get`, this never writes."""
        store, conversation_id = self._address()
        stored = await self._waiting.for_storage(store.read(conversation_id, self._cached))
        value = self._value_of(stored)
        self._cached = stored
        return stored, value

    async def change(
        self, next_body: Callable[[StoredState, T], bytes], source: Any, owner: str | None
    ) -> StoredState:
        """Every change goes through here, again and again until no other writer has come first."""
        definition, backoff = self._definition, _FIRST_BACKOFF
        store, conversation_id = address = self._address()
        if _deciding.get() == address:  # The outer write would lose to this one, for ever.
            raise ConfigError("validate and update's function must not change the state.")
        while True:
            old, value = await self.read()
            with _deciding_on(address):
                body, whose = next_body(old, value), old.owner if old.is_taken else owner
                new = StoredState(mint("state"), old.version + 1, body, True, whose)
                change = Change(conversation_id, new, source)
                if definition.validate and definition.validate(change) is False:
                    raise InputValidationError("validate refused the state.")
            with definition.announcer.writing(address, new.version) as announcements:
                if await self._swap(old, new):
                    announcements.append(functools.partial(definition.announce, store, change))
                    break
            await self._waiting.sleep(random.uniform(0, backoff))
            backoff = min(backoff * 2, _LONGEST_BACKOFF)
        if definition.on_change and store not in definition.hosted:
            try:
                if inspect.isawaitable(rest := definition.on_change(change)):
                    await self._waiting.for_hook(rest)
            except Exception:
                log.exception("on_change failed for the state of %r", conversation_id)
        return new

    async def _swap(self, old: StoredState, new: StoredState) -> bool:
        store, conversation_id = self._address()
        if is_stored := await self._waiting.for_storage(store.swap(conversation_id, old, new)):
            self._cached = new
        return is_stored

    def _value_of(self, stored: StoredState) -> T:
        body = self._definition.initial if stored.body is None else stored.body
        try:
            return self._definition.codec.decode(body)
        except Invalid as reason:
            raise StorageError(
                f"The stored state of conversation {self._address()[1]!r} cannot be read "
                f"({reason}). It is kept as it is. Open it with a type that it fits."
            ) from None


@contextlib.contextmanager
def _deciding_on(address: Address) -> Iterator[None]:
    token = _deciding.set(address)
    try:
        yield
    finally:
        _deciding.reset(token)
