"""Logging a failure that every request meets, without a line for each."""

import logging
import time

_QUIET_SECONDS = 10.0


class Sparing(logging.Filter):
    """Lets the same line through once in ten seconds."""

    def __init__(self) -> None:
        super().__init__()
        self._quiet_until: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        now, line = time.monotonic(), record.getMessage()
        if self._quiet_until.get(line, now) > now:
            return False
        # A new dict each time, since hosts in other threads may be reading the last.
        recent = {said: until for said, until in self._quiet_until.items() if until > now}
        self._quiet_until = recent | {line: now + _QUIET_SECONDS}
        return True


storage_log = logging.getLogger("drover.host.storage")
storage_log.addFilter(Sparing())
