"""What a caller holds while a run goes on."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from types import TracebackType
from typing import Any, Generic, Protocol, Self

import anyio
from typing_extensions import TypeVar

from drover.concurrency.notifier import Notifier
from drover_effect import Event, Intent, RunResult

Out_co = TypeVar("Out_co", covariant=True, default=str)

_CTRL_C_POLL_SECONDS = 0.1


class Launched(Protocol):
    """A run as its handle sees it: a `Launch` in this process, or a host's run."""

    run_id: str
    events: list[Event]
    result: RunResult[Any] | None
    on_event: Notifier
    on_result: Notifier

    def has_result(self) -> bool: ...
    def stop(self, stop: Intent) -> None: ...
    def before_awaiting(self) -> None: ...
    def before_blocking(self) -> None: ...
    def wait_while_ending(self) -> None: ...
    def wind_down(self) -> float: ...


class RunHandle(Generic[Out_co]):
    """A run under way. It goes on whether or not anyone reads from it.

    Leaving `with handle:` or `async with handle:` pauses an unfinished run and waits for that.

    Attributes:
        run_id: The run's id.
        events: Every event from the first, for `for` or `async for`, any number of times.
        result: The `RunResult`, by `await handle.result` or `handle.result.wait()`.
    """

    def __init__(self, launch: Launched) -> None:
        self._launch = launch
        self.run_id = launch.run_id
        self.events = Events(launch)
        self.result: ResultToCome[Out_co] = ResultToCome(launch)

    def abort(self) -> None:
        """Cancel the model call and the tools, and end as `cancelled`.

        Idempotent, safe from any thread, and without effect once the run has ended.
        """
        self._launch.stop("abort")

    def pause(self) -> None:
        """Cut the model call, let running tools finish, and end as `paused`.

        Without storage this is `abort`. Like that, it is idempotent and safe from any thread.
        """
        self._launch.stop("pause")

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self.pause()
        if error is None or isinstance(error, Exception):
            self.result.wait()
        else:  # The program is ending: wait all the same, but not for ever.
            self._launch.wait_while_ending()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self.pause()
        try:
            if error is None or isinstance(error, Exception):
                await self.result
        finally:
            if not self.result.done():  # The caller is cancelled: still wait, but not for ever.
                with anyio.move_on_after(self._launch.wind_down(), shield=True):
                    await self.result

    def __repr__(self) -> str:
        result = self._launch.result
        return f"<RunHandle {self.run_id!r} {result.status if result else 'running'}>"


class ResultToCome(Generic[Out_co]):
    """A run's result. Waiting for it, giving up or being cancelled has no effect on the run."""

    def __init__(self, launch: Launched) -> None:
        self._launch = launch

    def done(self) -> bool:
        """Whether the run has ended."""
        return self._launch.has_result()

    def wait(self, timeout: float | None = None) -> RunResult[Out_co]:
        """Block until the run ends. Raises `TimeoutError` if `timeout` seconds pass first."""
        launch = self._launch
        launch.before_blocking()
        _block(launch, launch.on_result, launch.has_result, timeout)
        if launch.result is None:
            raise TimeoutError(f"Run {launch.run_id!r} is still going after {timeout} s.")
        return launch.result

    def __await__(self) -> Generator[Any, None, RunResult[Out_co]]:
        launch = self._launch
        launch.before_awaiting()
        yield from launch.on_result.wait(launch.has_result).__await__()
        assert launch.result
        return launch.result


class Events:
    """A run's events. Each reader gets them all, and the last is the run's `run_end`."""

    def __init__(self, launch: Launched) -> None:
        self._launch = launch

    def __iter__(self) -> Iterator[Event]:
        self._launch.before_blocking()
        return _Reader(self._launch)

    def __aiter__(self) -> AsyncIterator[Event]:
        self._launch.before_awaiting()
        return _Reader(self._launch)


class _Reader:
    """Not a generator, so that a reader who stops early leaves nothing to finalise."""

    __slots__ = ("_ended", "_events", "_launch", "_position")

    def __init__(self, launch: Launched) -> None:
        self._launch = launch
        self._events = launch.events
        self._position = 0
        self._ended = False

    def _has_more(self) -> bool:
        return self._position < len(self._events)

    def _take(self) -> Event:
        event = self._events[self._position]
        self._position += 1
        self._ended = event.kind == "run_end" and event.run_id == self._launch.run_id
        return event

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        if not self._has_more():
            if self._ended:
                raise StopIteration
            self._launch.before_blocking()
            _block(self._launch, self._launch.on_event, self._has_more, None)
        return self._take()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if not self._has_more():
            if self._ended:
                raise StopAsyncIteration
            await self._launch.on_event.wait(self._has_more)
        return self._take()


def _block(
    launch: Launched, notifier: Notifier, ready: Callable[[], bool], timeout: float | None
) -> None:
    try:
        if asyncio._get_running_loop() and (task := asyncio.current_task()):
            _block_in_task(task, notifier, ready, timeout)
        else:
            notifier.block(ready, timeout)
    except (KeyboardInterrupt, asyncio.CancelledError):
        launch.wait_while_ending()
        raise


def _block_in_task(
    task: asyncio.Task[Any], notifier: Notifier, ready: Callable[[], bool], timeout: float | None
) -> None:
    """Under `asyncio.run`, Ctrl-C only marks the task as cancelled, and wakes no one."""
    cancels = task.cancelling()
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    while (left := deadline - time.monotonic()) > 0:
        if notifier.block(ready, min(left, _CTRL_C_POLL_SECONDS)):
            return
        if task.cancelling() > cancels:
            raise asyncio.CancelledError
