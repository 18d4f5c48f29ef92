"""Aborting many runs at once."""

from collections.abc import Callable


class AbortSignal:
    """Pass one as `signal=` to any number of runs. A run given a spent signal is cancelled."""

    def __init__(self) -> None:
        self._aborted = False
        self._listeners: set[Callable[[], None]] = set()

    @property
    def aborted(self) -> bool:
        return self._aborted

    def abort(self) -> None:
        """Abort each unfinished run. Idempotent, and safe from any thread."""
        self._aborted = True
        for listener in self._listeners.copy():
            listener()

    def listen(self, listener: Callable[[], None]) -> Callable[[], None]:
        """Call `listener` on abort, at least once. Gives a function that undoes this."""
        self._listeners.add(listener)
        if self._aborted:
            listener()
        return lambda: self._listeners.discard(listener)
