"""`State`."""

import copy
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

from typing_extensions import TypeForm

from drover.concurrency.inline import run_inline
from drover.state.definition import Address, Definition
from drover.state.operations import SERVER, StateOperations
from drover.state.waiting import InThisThread, Waiting
from drover.storage.storage import Storage
from drover_effect import ConfigError, Context, conversation_id_of, require_id

T = TypeVar("T")


class State(Generic[T]):
    """A value that each conversation has one of. `of` gives that of one conversation.

    Its methods block. Each has an async form on `aio`: `await state.aio.get()`.

    Args:
        type: Anything that pydantic can validate and write as JSON.
        initial: The value until the first change.
        validate: Gets the next value and its source, and raises or returns `False` to refuse it.
        on_change: Gets the value and its source once it is stored. It may be async.
    """

    def __init__(
        self,
        type: TypeForm[T],
        *,
        initial: T,
        validate: Callable[..., object] | None = None,
        on_change: Callable[..., object] | None = None,
    ) -> None:
        self.type: Any = type
        self.definition = Definition(type, initial, validate, on_change)
        self._point_at(_nowhere, None)

    def of(
        self,
        storage: Storage,
        conversation_id: str,
        *,
        tenant: str | None = None,
        owner: str | None = None,
    ) -> Self:
        """The state of one conversation. Nothing is read until it is used.

        Args:
            tenant: The host's tenant who calls the conversation by this id.
            owner: The principal who gets the conversation, if a change is what begins it.
        """
        if not isinstance(storage, Storage):
            raise ConfigError(f"storage must be a Storage, not {type(storage).__name__}.")
        require_id("conversation_id", conversation_id)
        if tenant is not None:
            conversation_id = conversation_id_of(require_id("tenant", tenant), conversation_id)
        owner = None if owner is None else require_id("owner", owner)
        return self._at(lambda: (storage.ports.states, conversation_id), owner)

    def get(self) -> T:
        """The present value, as a copy of your own. The first call stores `initial`."""
        return run_inline(self._blocking.get())

    def set(self, value: T, source: Any = SERVER) -> None:
        """Validate, store and announce `value`. If this raises, nothing is announced."""
        run_inline(self._blocking.set(value, source))

    def update(self, function: Callable[[T], T], source: Any = SERVER) -> T:
        """Set what `function` makes of the present value, and return it. No write is lost.

        If another writer comes first, `function` is called again, so it must have no side effect.
        """
        return run_inline(self._blocking.update(function, source))

    def subscribe(self, listener: Callable[..., object]) -> Callable[[], None]:
        """Call `listener(value, source)` for this process's changes, in order.

        Gives the function that ends the subscription.
        """
        return self.definition.watch(self._address(), self.definition.calling("listener", listener))

    def __repr__(self) -> str:
        return f"State({getattr(self.type, '__name__', self.type)})"

    def _at(self, address: Callable[[], Address], owner: str | None = None) -> Self:
        bound = copy.copy(self)
        bound._point_at(address, owner)
        return bound

    def _point_at(self, address: Callable[[], Address], owner: str | None) -> None:
        self._address = address
        self.aio = StateOperations(self.definition, address, Waiting(), owner)
        self._blocking = StateOperations(self.definition, address, InThisThread(), owner)


def is_unbound(service: object) -> bool:
    return isinstance(service, State) and service._address is _nowhere


def bound_to_run(services: Context, storage: Storage | None, id_of: Callable[[], Any]) -> Context:
    """The same services, with an unbound state bound. A resumed run learns its id as it opens."""
    states: dict[Any, Any] = {key: state for key, state in services.items() if is_unbound(state)}
    if not states:
        return services
    if storage is None:
        raise ConfigError("A State needs a storage. Pass storage=, such as MemoryStorage().")
    if len({state.definition for state in states.values()}) > 1:
        raise ConfigError("A conversation has one State. Put these in the fields of one type.")
    bound = next(iter(states.values()))._at(lambda: (storage.ports.states, id_of()))
    return services | Context(dict.fromkeys(states, bound))


def _nowhere() -> Address:
    raise ConfigError("This State belongs to no conversation. Use state.of(storage, id).")
