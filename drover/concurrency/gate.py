"""A limit on how many are inside at once, across threads and event loops."""

import threading

from drover.concurrency.notifier import Notifier
from drover.concurrency.process import ProcessBound


class Gate(ProcessBound):
    """`async with gate:` waits its turn. Those waiting go in in the order that they came."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self.after_fork(in_child=True)
        super().__init__()

    @property
    def load(self) -> tuple[int, int, float]:
        """How many are inside, how many wait, and the limit."""
        return self._inside, len(self._waiting), self._limit

    def set_limit(self, limit: float) -> None:
        self._limit = limit
        self._let_in(leaving=0)

    async def __aenter__(self) -> None:
        turn = Notifier()
        with self._lock:
            self._waiting[turn] = None
        self._let_in(leaving=0)
        try:
            await turn.wait(lambda: turn not in self._waiting)
        except BaseException:
            with self._lock:
                was_let_in = self._waiting.pop(turn, True)
            self._let_in(leaving=1 if was_let_in else 0)
            raise

    async def __aexit__(self, *_: object) -> None:
        self._let_in(leaving=1)

    def _let_in(self, leaving: int) -> None:
        with self._lock:
            self._inside -= leaving
            while self._waiting and self._inside < self._limit:
                self._inside += 1
                del self._waiting[turn := next(iter(self._waiting))]
                turn.notify()

    def after_fork(self, in_child: bool) -> None:
        if in_child:
            self._lock = threading.Lock()
            self._inside = 0
            self._waiting: dict[Notifier, None] = {}
