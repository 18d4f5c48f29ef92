"""Announcing one process's changes in the order in which they were stored."""

import contextlib
import heapq
import itertools
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

Announcement = Callable[[], None]


@dataclass(slots=True)
class _Line:
    writing: list[int] = field(default_factory=list)
    stored: list[tuple[int, int, Announcement]] = field(default_factory=list)
    is_announcing: bool = False


class Announcer:
    """No writer waits for another, since one may be blocking the event loop that another is on.

    A change is held back while an earlier version is being written, whose writer announces both.
    """

    def __init__(self) -> None:
        self._lines: dict[object, _Line] = {}
        self.lock = threading.Lock()
        self._ties = itertools.count()

    @contextlib.contextmanager
    def writing(self, key: object, version: int) -> Iterator[list[Announcement]]:
        """Once the version is stored, add its announcement, which must not raise, to the list."""
        with self.lock:
            line = self._lines.setdefault(key, _Line())
            line.writing.append(version)
        announcements: list[Announcement] = []
        try:
            yield announcements
        finally:
            with self.lock:
                line.writing.remove(version)
                for announcement in announcements:
                    heapq.heappush(line.stored, (version, next(self._ties), announcement))
                was_announcing, line.is_announcing = line.is_announcing, True
            if not was_announcing:
                self._announce(key, line)

    def _announce(self, key: object, line: _Line) -> None:
        while announcement := self._next(key, line):
            try:
                announcement()
            except BaseException:  # Such as Ctrl-C. The next writer carries on.
                line.is_announcing = False
                raise

    def _next(self, key: object, line: _Line) -> Announcement | None:
        with self.lock:
            if line.stored and all(line.stored[0][0] <= version for version in line.writing):
                return heapq.heappop(line.stored)[-1]
            line.is_announcing = False
            if not line.writing:
                del self._lines[key]
            return None
