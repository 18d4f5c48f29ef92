"""The reconciler: queues again the runs of dead workers, and applies retention."""

import logging
import time

import anyio

from drover.host.settings import HostSettings
from drover_effect import StaleGenerationError, StorageError, StoragePorts

log = logging.getLogger("drover.host")

_DAY = 86_400
_SECONDS_BETWEEN_EXPIRIES = 60


async def reconcile(ports: StoragePorts, settings: HostSettings) -> None:
    """Runs until cancelled. Any number may run at once."""
    keep = settings.retention_days * _DAY if settings.retention_days else None
    expiry_due = anyio.current_time()
    while True:
        try:
            if recovered := await ports.ledger.recover():
                log.info("Queued again %d runs whose worker had gone.", recovered)
            if keep and anyio.current_time() >= expiry_due:
                expiry_due = anyio.current_time() + min(keep, _SECONDS_BETWEEN_EXPIRIES)
                if expired := await ports.store.expire(time.time() - keep):
                    log.info("Deleted %d conversations that were past retention.", expired)
        except StaleGenerationError:
            raise
        except StorageError as error:
            log.warning("The reconciler will try again: %s", error)
        await anyio.sleep(settings.reconcile_seconds)
