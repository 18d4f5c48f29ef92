"""Following a stored run, with `for` or `async for`."""

from collections import deque
from collections.abc import Callable
from typing import Self

import anyio

from drover.concurrency import bridge
from drover_effect import RunReader, StoredEvent


class Following:
    """One pass over a run's stored events."""

    def __init__(
        self,
        reader: RunReader,
        is_starting: Callable[[], bool],
        before_blocking: Callable[[], None],
    ) -> None:
        self._reader = reader
        self._is_starting = is_starting
        self._before_blocking = before_blocking
        self._has_started = False
        self._events: deque[StoredEvent] = deque()

    async def _more(self) -> list[StoredEvent]:
        # `run_agent` and `resume_agent` return before their first write.
        while not self._has_started and self._is_starting():
            await anyio.sleep(0.005)
        self._has_started = True
        return await self._reader.more()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> StoredEvent:
        if not self._events:
            self._before_blocking()
            more = bridge.submit(self._more())
            try:
                self._events += more.result()
            finally:
                more.cancel()  # After Ctrl-C, it must not go on watching.
        if not self._events:
            raise StopIteration
        return self._events.popleft()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> StoredEvent:
        if not self._events:
            self._events += await self._more()
        if not self._events:
            raise StopAsyncIteration
        return self._events.popleft()
