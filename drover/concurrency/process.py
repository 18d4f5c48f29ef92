"""Keeping process-bound resources right across `fork` and exit."""

import atexit
import contextlib
import os
import threading
import weakref
from collections.abc import Callable


class ProcessBound:
    """Override what applies. No instance is made or forked twice at once."""

    rests_last = False
    """Set this if its rest blocks the bridge, which others need in order to come to theirs."""

    def __init__(self) -> None:
        with _registering:
            _bound.add(self)

    def before_fork(self) -> None:
        """Come to rest, and stay so until `after_fork`."""

    def after_fork(self, in_child: bool) -> None: ...

    def at_exit(self) -> None:
        """Called once unfinished runs have paused."""


_bound: weakref.WeakSet[ProcessBound] = weakref.WeakSet()
_registering = threading.RLock()
_resting: list[ProcessBound] = []


def _before_fork() -> None:
    _registering.acquire()
    for resource in sorted(_bound, key=lambda resource: resource.rests_last):
        resource.before_fork()
        _resting.append(resource)


def _after_fork(in_child: bool) -> None:
    global _registering
    while _resting:
        _resting.pop().after_fork(in_child)
    if in_child:
        _registering = threading.RLock()
    else:
        _registering.release()


def before_closing(callback: Callable[[], None]) -> None:
    """Call this at exit, before any `at_exit`: the last to be registered is the first to run."""
    atexit.register(callback)


@atexit.register
def _at_exit() -> None:
    for resource in list(_bound):
        with contextlib.suppress(Exception):
            resource.at_exit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(in_child=False),
        after_in_child=lambda: _after_fork(in_child=True),
    )
