"""An asyncio loop on a thread of its own."""

import asyncio
import contextlib
import os
import threading

import sniffio


class LoopThread:
    """Starts on first use, never keeps the process alive, and starts afresh after a fork."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._loop: asyncio.AbstractEventLoop | None = None
        self._starting = threading.Lock()
        self._inherited: list[object] = []
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        with self._starting:
            if self._loop is None:
                loop = asyncio.new_event_loop()
                threading.Thread(target=_serve, args=[loop], name=self._name, daemon=True).start()
                self._loop = loop
            return self._loop

    @property
    def has_started(self) -> bool:
        return self._loop is not None

    def _forget(self) -> None:
        # Closing the parent's loop here would unregister the parent's sockets from its poller.
        self._inherited.append(self._loop)
        self._loop, self._starting = None, threading.Lock()


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    # Tasks bring their callers' context variables, which may say that the library is trio.
    sniffio.thread_local.name = "asyncio"
    forever = loop.create_task(asyncio.Event().wait())  # anyio ties its threads to a main task.
    while True:
        # A stray task's SystemExit, or a sweep that cancels all tasks, must not end every run.
        with contextlib.suppress(BaseException):
            loop.run_until_complete(forever)
        if forever.done():
            forever = loop.create_task(asyncio.Event().wait())
