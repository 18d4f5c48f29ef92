"""Timing a storage's busiest writes, by wrapping its ports."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from prometheus_client import Counter, Histogram

from drover.storage.storage import Storage
from drover_effect import StorageError


def timed(storage: Storage, seconds: Histogram, failures: Counter) -> Storage:
    """The same storage. Both metrics have one label, the operation."""

    def timing(port: object, *operations: str) -> Any:
        wrapper = _Wrapper(port)
        for name in operations:
            if write := getattr(port, name, None):  # One that is missing fails a start-up gate.
                setattr(wrapper, name, _timed(write, seconds.labels(name), failures.labels(name)))
        return wrapper

    store = timing(storage.ports.store, "append")
    ledger = timing(storage.ports.ledger, "admit", "claim_next")
    same = Storage(replace(storage.ports, store=store, ledger=ledger))
    same.files = storage.files
    return same


class _Wrapper:
    def __init__(self, port: object) -> None:
        self._port = port

    def __getattr__(self, name: str) -> Any:
        return getattr(self._port, name)


def _timed(
    write: Callable[..., Awaitable[object]], seconds: Histogram, failures: Counter
) -> Callable[..., Awaitable[object]]:
    async def timed_write(*args: object, **kwargs: object) -> object:
        began = time.perf_counter()
        try:
            return await write(*args, **kwargs)
        except StorageError:
            failures.inc()
            raise
        finally:
            seconds.observe(time.perf_counter() - began)

    return timed_write
