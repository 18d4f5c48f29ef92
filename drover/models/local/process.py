"""The child process that holds a model's weights, as its parent sees it.

A thread would not do: mistral.rs keeps the GIL for all the seconds that loading takes, which
freezes every event loop. The child reads jobs and writes chunks, as lines of JSON, and exits
when its input closes, so it never outlives this process by more than a load.
"""

import asyncio
import itertools
import json
import math
import os
import queue
import subprocess
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import anyio
import anyio.lowlevel

from drover_effect import ConfigError, ModelError

Chunk = dict[str, Any]


class Worker:
    """One child, shared by every run on every loop. Two daemon threads do all the waiting."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._ids = itertools.count()
        self._outbox: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self._listeners: dict[int, Callable[[Chunk], object]] = {}
        self._child: subprocess.Popen[bytes] | None = None
        self.failure: str | None = None
        threading.Thread(target=self._serve, name="drover-local-read", daemon=True).start()

    @contextmanager
    def submit(self, job: dict[str, Any]) -> Iterator[Callable[[], Awaitable[Chunk]]]:
        """Start a job, and give a function that waits for its next chunk. Leaving stops the job."""
        send, chunks = anyio.create_memory_object_stream[Chunk](math.inf)
        call_soon = _scheduler()

        def deliver(chunk: Chunk) -> None:
            with suppress(anyio.ClosedResourceError):
                send.send_nowait(chunk)

        async def receive() -> Chunk:
            chunk = await chunks.receive()
            if chunk.get("config"):
                raise ConfigError(chunk["error"])
            if "error" in chunk:
                raise ModelError(chunk["error"], context_exceeded=chunk.get("overflow", False))
            return chunk

        job_id = next(self._ids)
        self._listeners[job_id] = lambda chunk: call_soon(deliver, chunk)
        with send, chunks:
            try:
                # Checked after listening, so that a failure at this very moment is not missed.
                if self.failure:
                    raise ModelError(self.failure)
                self._outbox.put({"id": job_id, "job": job})
                yield receive
            finally:
                del self._listeners[job_id]
                self._outbox.put({"id": job_id})

    def stop(self, reason: str) -> None:
        """Fail every job, and close the child's input."""
        self.failure = self.failure or reason
        self._outbox.put(None)
        for job_id in list(self._listeners):
            self._tell(job_id, {"error": self.failure})

    def disown(self) -> None:
        """After a fork, let go of the parent's child, which waits for its input to close."""
        if child := self._child:
            child.returncode = 0
            for pipe in filter(None, (child.stdin, child.stdout)):
                pipe.close()

    def _serve(self) -> None:
        try:
            with _spawn(self._source) as child:
                self._child = child
                assert child.stdin and child.stdout
                threading.Thread(
                    target=self._write, args=[child.stdin], name="drover-local-write", daemon=True
                ).start()
                self._read(child.stdout)
                status = child.wait()
            reason = f"its process ended with status {status}. Is there enough memory for it?"
        except (OSError, ValueError) as error:
            reason = str(error)
        self.stop(f"The local model {self._source!r} stopped: {reason}")

    def _read(self, pipe: IO[bytes]) -> None:
        with open(pipe.fileno(), "rb", closefd=False) as lines:
            for line in lines:
                if not line.endswith(b"\n"):
                    return
                chunk = json.loads(line)
                if "id" in chunk:
                    self._tell(chunk["id"], chunk)
                else:
                    self.stop(chunk["error"])

    def _write(self, pipe: IO[bytes]) -> None:
        # If the child is gone, the reading thread reports it.
        with suppress(OSError, ValueError), pipe:
            for order in iter(self._outbox.get, None):
                data = memoryview(json.dumps(order, default=str).encode() + b"\n")
                while data:
                    data = data[pipe.write(data) :]

    def _tell(self, job_id: int, chunk: Chunk) -> None:
        if listener := self._listeners.get(job_id):
            with suppress(RuntimeError):  # Its loop has closed.
                listener(chunk)


def _spawn(source: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "drover.models.local.worker", source],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,  # A buffer has a lock, which a fork could copy while it is held.
        start_new_session=True,  # Ctrl-C is the parent's to handle.
        env=os.environ
        | {
            "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_VERBOSITY": "error",
        },
    )


def _scheduler() -> Callable[..., object]:
    # anyio's own way in from a thread waits for the loop, so one stalled loop would hold up all.
    loop: Any = anyio.lowlevel.current_token().native_token
    is_asyncio = isinstance(loop, asyncio.AbstractEventLoop)
    schedule: Callable[..., object] = (
        loop.call_soon_threadsafe if is_asyncio else loop.run_sync_soon
    )
    return schedule


_workers: dict[str, Worker] = {}
_lock = threading.Lock()


def worker_for(source: str) -> Worker:
    """The worker for a repo id or folder. One that failed is replaced."""
    with _lock:
        if source not in _workers or _workers[source].failure:
            _workers[source] = Worker(source)
        return _workers[source]


def stop_worker(source: str) -> None:
    """Stop the worker for a repo id or folder, if there is one."""
    with _lock:
        if worker := _workers.pop(source, None):
            worker.stop(f"The local model {source!r} was unloaded.")


def _forget_workers() -> None:
    global _lock
    _lock = threading.Lock()
    while _workers:
        _workers.popitem()[1].disown()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_workers)
