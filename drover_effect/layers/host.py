"""The shielded task that holds one resource open, so that its release survives cancellation."""

import math
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from typing import NoReturn

import anyio

from drover_effect.domain.errors import ConfigError


@asynccontextmanager
async def hosted(
    name: str, generator: AsyncGenerator[object, None], release_timeout: float
) -> AsyncGenerator[object, None]:
    """Give what `generator` yields, and run the rest of it on leaving.

    Shielding only the release would not do: cancel scopes must nest, and the generator may have
    a task group open. So all of it runs in one task, and a task group's exit waits for that task
    through any cancellation.
    """
    host = _Host(name, generator, release_timeout)
    body_error: BaseException | None = None
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(host.run, tasks.cancel_scope.cancel, name=f"layer {name}")
            try:
                yield await host.service()
            except anyio.get_cancelled_exc_class():
                raise
            except BaseException as error:
                body_error = error  # Kept from the task group, which would wrap it.
            finally:
                host.release()
    finally:
        try:
            if body_error is not None:
                _reraise(body_error)
        finally:
            if host.error is not None:
                raise host.error
    if tasks.cancel_scope.cancelled_caught:
        raise RuntimeError(f"The layer for {name} was cancelled while it was in use.")


def _reraise(error: BaseException) -> NoReturn:
    # `raise` alone would overwrite the context, which may be an earlier release's failure.
    context = error.__context__
    try:
        raise error
    finally:
        error.__context__ = context


class _Host:
    """The task's side: builds the service, waits, releases it, and keeps any failure."""

    def __init__(
        self, name: str, generator: AsyncGenerator[object, None], release_timeout: float
    ) -> None:
        self.error: BaseException | None = None
        self._name = name
        self._generator = generator
        self._release_timeout = release_timeout
        self._service: object = None
        self._built = anyio.Event()
        self._released = anyio.Event()
        # The inner scope is shielded from the outer one once the service is built. So a build
        # can be cancelled, and one that completes all the same still gets its whole release.
        self._build_scope = anyio.CancelScope(shield=True)
        self._release_scope = anyio.CancelScope()

    async def service(self) -> object:
        await self._built.wait()
        return self._service

    def release(self) -> None:
        self._released.set()
        self._build_scope.cancel()

    async def run(self, cancel_body: Callable[[], None]) -> None:
        try:
            with self._build_scope, self._release_scope:
                await self._drive(cancel_body)
        except anyio.get_cancelled_exc_class():  # Only asyncio's own passes a shield.
            self.error = RuntimeError(f"The layer for {self._name} was cancelled midway.")
        except BaseException as error:
            self.error = error
        if self._release_scope.cancelled_caught:
            self.error = TimeoutError(
                f"The layer for {self._name} was not released within {self._release_timeout} s."
            )
        if self.error is not None:
            cancel_body()

    async def _drive(self, cancel_body: Callable[[], None]) -> None:
        async with aclosing(self._generator):
            async for service in self._generator:
                if self._built.is_set():
                    raise ConfigError(f"The layer for {self._name} must yield only once.")
                self._service = service
                self._release_scope.shield = True
                self._built.set()
                await self._wait_for_release(cancel_body)
                self._release_scope.deadline = anyio.current_time() + self._release_timeout
        if not self._built.is_set():
            raise ConfigError(f"The layer for {self._name} ended without yielding its service.")

    async def _wait_for_release(self, cancel_body: Callable[[], None]) -> None:
        cancelled = anyio.get_cancelled_exc_class()
        try:
            await self._released.wait()
        except cancelled:
            # Either the layer's own task group has failed, or asyncio.run is cancelling every
            # task on its way out. In the second case the body still needs its services.
            if anyio.current_effective_deadline() == -math.inf:
                cancel_body()
        # In both cases, the layers that depend on this one are released first.
        while not self._released.is_set():
            with anyio.CancelScope(shield=True), suppress(cancelled):
                await self._released.wait()
