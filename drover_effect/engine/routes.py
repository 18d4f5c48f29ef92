"""The models that a run may ask, and which to ask after a failure."""

import random
import time
from collections.abc import Sequence
from dataclasses import field

from drover_effect.domain.errors import ModelError
from drover_effect.domain.frozen import frozen
from drover_effect.domain.settings import ModelSettings
from drover_effect.ports.model import Model

RETRIES = 4
FIRST_DELAY = 0.5
LONGEST_DELAY = 30.0
LONGEST_RETRY_AFTER = 120.0
STAND_IN_SECONDS = 60.0


@frozen
class Route:
    """A model, and all the settings that it is asked with."""

    model: Model
    settings: ModelSettings


@frozen
class StandIn:
    """A route that answered after a failure. For a while, no turn waits on those that failed."""

    route: Route
    since: float = field(default_factory=time.monotonic)

    def ahead_of(self, routes: Sequence[Route]) -> Sequence[Route]:
        if time.monotonic() - self.since >= STAND_IN_SECONDS:
            return routes
        return sorted(routes, key=lambda route: route is not self.route)


class Fallback:
    """One turn's way through its routes.

    The next to be asked is whichever is due first. So every route gets its chance, in order,
    before any is waited for, and one that failed for good is not asked again.
    """

    def __init__(self, routes: Sequence[Route]) -> None:
        self.route = routes[0]
        self.delay = 0.0
        self.failures = 0
        self._routes = routes
        self._current = 0
        self._retries = [0] * len(routes)
        self._due = dict.fromkeys(range(len(routes)), 0.0)
        self._reasons: list[str] = []

    def move_on(self, error: ModelError) -> None:
        """Choose the next `route` and the `delay` before it, or raise if none is left."""
        now, current = time.monotonic(), self._current
        self.failures += 1
        self._retries[current] += 1
        try:
            self._due[current] = now + _delay(error, self._retries[current], self.route.settings)
        except ModelError as final:
            del self._due[current]
            self._reasons.append(str(final))
            if not self._due:
                raise ModelError(" Then ".join(self._reasons)) from error.__cause__
        self._current = min(self._due, key=self._due.__getitem__)
        self.route = self._routes[self._current]
        self.delay = max(0.0, self._due[self._current] - now)


def _delay(error: ModelError, retry: int, settings: ModelSettings) -> float:
    """Seconds to wait before this retry. Raises if there should be none."""
    if not error.retryable:
        raise error
    if retry > (RETRIES if settings.max_retries is None else settings.max_retries):
        raise ModelError(f"{error} Gave up after {retry} attempts.") if retry > 1 else error
    if error.retry_after is None:
        backoff = min(FIRST_DELAY * 2.0 ** min(retry - 1, 32), LONGEST_DELAY)
        return backoff * random.uniform(0.75, 1.25)
    if error.retry_after > LONGEST_RETRY_AFTER:
        raise ModelError(f"{error} The provider asks for a wait of {error.retry_after:.0f} s.")
    return error.retry_after * random.uniform(1.0, 1.1)
