"""Keeping a process's claims alive, and passing on what others ask of its runs."""

from collections.abc import Mapping
from typing import Protocol

import anyio

from drover_effect.domain.submissions import Intent
from drover_effect.domain.validation import log
from drover_effect.durable.ports import StoragePorts
from drover_effect.durable.stored_log import StoredLog

BEAT_SECONDS = 0.25


class Stoppable(Protocol):
    def stop(self, stop: Intent) -> None:
        """Called from any thread."""


async def heartbeat(ports: StoragePorts, attempts: Mapping[StoredLog, Stoppable]) -> None:
    """Wait for the next beat, and do its work. A failure is left for the one after.

    One look at the ledger serves all the attempts, which other threads may add to meanwhile.
    """
    ledger, lease = ports.ledger, ports.lease
    try:
        await ports.wake.wait(min(BEAT_SECONDS, lease / 3) if lease else BEAT_SECONDS)
        held = {claim: run for stored, run in dict(attempts).items() for claim in stored.claims()}
        if held:
            if lease:
                await ledger.renew(list(held))
            intents = await ledger.intents()
            for claim, run in held.items():
                if claim.run_id in intents:
                    run.stop(intents[claim.run_id])
    except Exception as error:
        log.debug("A heartbeat failed", exc_info=error)
        await anyio.sleep(BEAT_SECONDS)
