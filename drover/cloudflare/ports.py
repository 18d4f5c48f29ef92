"""What a conversation's object needs from its platform. `bindings` may replace each."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import httpx

from drover_effect import Context, Layer, RunResult, Stack


@dataclass(frozen=True, slots=True)
class Incarnation:
    """One life of a conversation's object, which may end at any moment.

    Attributes:
        state: JavaScript's `DurableObjectState`.
        env: The Worker's environment, as JavaScript has it.
        tenant: Whose the conversation is.
        conversation_id: As its tenant calls it.
        producer_id: Differs in each life.
    """

    state: Any = field(repr=False)
    env: Any = field(repr=False)
    tenant: str | None
    conversation_id: str
    producer_id: str


Bound: TypeAlias = Mapping[Any, object] | Context | Layer[Any, Any] | Stack[Any]

Bindings: TypeAlias = Bound | Callable[[Incarnation], Bound | Awaitable[Bound]]
"""Services for one incarnation: values by type, layers, or a function that gives either."""

Fetch: TypeAlias = httpx.AsyncBaseTransport
"""What carries the requests of models, and of the `httpx.AsyncClient` that tools can ask for."""


class Alarm(Protocol):
    """The object's one alarm. Calls take effect in order, and return once that is stored."""

    async def set(self, at: float) -> None:
        """Ring at this time, at least once, in place of any other."""

    async def clear(self) -> None:
        """Do not ring."""


class Clock(Protocol):
    """Times the alarm and the ledger's entries."""

    def now(self) -> float:
        """Seconds since the epoch."""


class Observer(Protocol):
    """By default, writes a line of JSON to the Worker's log."""

    def attempt_ended(self, result: RunResult[Any]) -> None:
        """An object that is evicted may not get to say so."""
