"""What all the conversations of one `State` share: its type, rules and listeners."""

import functools
import inspect
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from drover.state.announcing import Announcer
from drover.state.codec import Codec
from drover_effect import ConfigError, InputValidationError, StateStore, StoredState

T = TypeVar("T")

log = logging.getLogger("drover")

Address = tuple[StateStore, str]


@dataclass(frozen=True, slots=True)
class Change:
    conversation_id: str
    stored: StoredState
    source: Any


Watcher = Callable[[Change], object]


class Definition(Generic[T]):
    """`hosted` has the storages for which a host calls `on_change`, so that no writer need."""

    def __init__(
        self,
        type: Any,
        initial: T,
        validate: Callable[..., object] | None,
        on_change: Callable[..., object] | None,
    ) -> None:
        self.codec = Codec[T](type)
        try:
            self.initial = self.codec.encode(initial)
        except InputValidationError as error:
            raise ConfigError(f"initial is not a value of this state. {error}") from None
        self.validate = None if validate is None else self.calling("validate", validate)
        self.on_change = (
            None if on_change is None else self.calling("on_change", on_change, may_await=True)
        )
        self.announcer = Announcer()
        self.hosted: set[StateStore] = set()
        self._watchers: dict[Address | StateStore, dict[object, Watcher]] = {}

    def calling(self, name: str, function: Any, *, may_await: bool = False) -> Watcher:
        """Each of the user's functions gets a value of its own, so none can alter another's."""
        if not callable(function):
            raise ConfigError(f"{name} must be a function, not {type(function).__name__}.")
        wants_id = _takes_conversation_id(name, function)

        def call(change: Change) -> object:
            value = self.codec.decode(change.stored.body or self.initial)
            named = {"conversation_id": change.conversation_id} if wants_id else {}
            result = function(value, change.source, **named)
            return result if may_await else not_awaitable(name, result)

        if inspect.iscoroutinefunction(function):
            if not may_await:
                raise _must_be_plain(name)

            async def call_async(change: Change) -> object:
                rest: Any = call(change)
                return await rest

            return call_async
        return call

    def watch(self, what: Address | StateStore, watcher: Watcher) -> Callable[[], None]:
        """Watch one conversation, or a whole storage. Gives the function that ends it."""
        key = object()
        with self.announcer.lock:
            self._watchers.setdefault(what, {})[key] = watcher
        return functools.partial(self._unwatch, what, key)

    def _unwatch(self, what: Address | StateStore, key: object) -> None:
        with self.announcer.lock:
            if (watchers := self._watchers.get(what, {})).pop(key, None) and not watchers:
                del self._watchers[what]

    def announce(self, store: StateStore, change: Change) -> None:
        for what in (store, (store, change.conversation_id)):
            for watcher in self._watchers.get(what, {}).copy().values():
                try:
                    watcher(change)
                except Exception:
                    log.exception("A listener to the state of %r failed", change.conversation_id)


def not_awaitable(name: str, result: T) -> T:
    if inspect.iscoroutine(result):
        result.close()
        raise _must_be_plain(name)
    return result


def _must_be_plain(name: str) -> ConfigError:
    return ConfigError(f"{name} must be a plain function, not an async one.")


def _takes_conversation_id(name: str, function: Callable[..., object]) -> bool:
    """The signature is checked now, since a hook that fails later is only logged."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-in functions have none.
        return False
    named = dict.fromkeys(signature.parameters.keys() & {"conversation_id"})
    try:
        signature.bind("value", "source", **named)
    except TypeError:
        raise ConfigError(f"{name} must take (value, source), not {signature}.") from None
    return bool(named)
