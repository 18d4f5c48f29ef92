"""Keeping a process's claims alive, and passing on what others ask of its runs."""

from collections.abc import Callable

import anyio

from drover_effect.domain.submissions import Intent
from drover_effect.domain.validation import log
from drover_effect.durable.ports import StoragePorts
from drover_effect.durable.stored_log import StoredLog

BEAT_SECONDS = 0.25


class Heartbeat:
    """One look at the ledger serves every attempt in `attempts`, however many there are."""

    def __init__(self, ports: StoragePorts) -> None:
        self.attempts: dict[StoredLog, Callable[[Intent], None]] = {}
        self._ports = ports

    async def beat(self) -> None:
        """Wait for the next beat, and do its work. A failure is left for the one after."""
        ledger, lease = self._ports.ledger, self._ports.lease
        try:
            await self._ports.wake.wait(min(BEAT_SECONDS, lease / 3) if lease else BEAT_SECONDS)
            held = {
                claim: stop
                for attempt, stop in self.attempts.copy().items()
                if (claim := attempt.claim)
            }
            if held:
                if lease:
                    await ledger.renew(list(held))
                intents = await ledger.intents()
                for claim, stop in held.items():
                    if claim.run_id in intents:
                        stop(intents[claim.run_id])
        except Exception as error:
            log.debug("A heartbeat failed", exc_info=error)
            await anyio.sleep(BEAT_SECONDS)
