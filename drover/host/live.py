"""Passing on the events that no log holds: deltas, and what subagents do."""

import contextlib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from drover.concurrency.notifier import Notifier
from drover_effect import Event, StoredLog

BACKLOG = 10_000
"""Live events that may wait for one subscriber. It loses those beyond, and no stored one."""

_LIVE_ONLY = ("assistant_delta", "thinking_delta")


@dataclass
class Passing:
    """A live event, which came after the stored events of the entry at `position`."""

    position: int
    event: Event

    @cached_property
    def json(self) -> str:
        return self.event.to_json()


@dataclass(eq=False, slots=True)
class Subscription:
    waiting: deque[Passing] = field(default_factory=deque)
    changed: Notifier = field(default_factory=Notifier)


class Live:
    """The runs that this process works on, and who follows them. All is on one event loop.

    Attributes:
        dropped: Events that subscribers were too slow for.
    """

    def __init__(self) -> None:
        self.is_closed = False
        self.dropped = 0
        self._subscriptions: dict[str, set[Subscription]] = {}
        self._broadcasts: dict[str, Broadcast] = {}

    @property
    def subscribers(self) -> int:
        return sum(map(len, self._subscriptions.values()))

    @property
    def lag(self) -> int:
        """The most events that wait for any one subscriber."""
        return max((len(one.waiting) for one in self._all()), default=0)

    def close(self) -> None:
        """End every stream, so that none holds up a shutdown."""
        self.is_closed = True
        for subscription in self._all():
            subscription.changed.notify()

    @contextlib.contextmanager
    def subscribe(self, run_id: str, *, from_start: bool) -> Iterator[Subscription]:
        """`from_start` also gives what has passed since the run's last stored event."""
        subscription, broadcast = Subscription(), self._broadcasts.get(run_id)
        if broadcast and from_start:
            subscription.waiting += broadcast.recent
        self._subscriptions.setdefault(run_id, set()).add(subscription)
        try:
            yield subscription
        finally:
            self._subscriptions[run_id].remove(subscription)
            if not self._subscriptions[run_id]:
                del self._subscriptions[run_id]

    @contextlib.contextmanager
    def broadcast(self, run_id: str, log: StoredLog) -> Iterator["Broadcast"]:
        """For one attempt."""
        self._broadcasts[run_id] = broadcast = Broadcast(self, run_id, log)
        try:
            yield broadcast
        finally:
            if self._broadcasts.get(run_id) is broadcast:
                del self._broadcasts[run_id]

    def pass_on(self, run_id: str, passing: Passing) -> None:
        for subscription in self._subscriptions.get(run_id, ()):
            if len(subscription.waiting) < BACKLOG:
                subscription.waiting.append(passing)
                subscription.changed.notify()
            else:
                self.dropped += 1

    def _all(self) -> list[Subscription]:
        return [one for several in self._subscriptions.values() for one in several]


class Broadcast:
    """Takes a run's events, and never makes it wait."""

    def __init__(self, live: Live, run_id: str, log: StoredLog) -> None:
        self.recent: list[Passing] = []
        self._live = live
        self._run_id = run_id
        self._log = log
        self._position = 0

    def publish(self, event: Event) -> None:
        if event.kind in _LIVE_ONLY or event.run_id != self._run_id:
            passing = Passing(self._position, event)
            if len(self.recent) < BACKLOG:
                self.recent.append(passing)
            self._live.pass_on(self._run_id, passing)
        else:  # Subscribers read this one from the log.
            self._position = self._log.position
            self.recent.clear()
