"""Flushing OpenTelemetry at shutdown, in bounded time."""

import logging
import sys
import threading

import anyio.to_thread

log = logging.getLogger("drover.host")

_SECONDS = 3


async def flush_telemetry() -> None:
    """A stuck exporter is left behind, on a thread that cannot keep the process alive."""
    providers = [
        getattr(module, getter)()
        for name, getter in (
            ("opentelemetry.trace", "get_tracer_provider"),
            ("opentelemetry.metrics", "get_meter_provider"),
        )
        if (module := sys.modules.get(name))
    ]
    if not (flushes := [p.force_flush for p in providers if hasattr(p, "force_flush")]):
        return

    def flush() -> None:
        try:
            for force_flush in flushes:
                force_flush(_SECONDS * 1000)
        except Exception:
            log.exception("Telemetry could not be flushed.")

    thread = threading.Thread(target=flush, name="drover-flush", daemon=True)
    thread.start()
    await anyio.to_thread.run_sync(thread.join, _SECONDS)
