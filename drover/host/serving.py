"""Serving a host on uvicorn, as a process of its own."""

import logging
import signal
import socket
from collections.abc import AsyncIterator

import anyio

from drover.host.host import Host
from drover.host.lifecycle import Lifecycle
from drover.host.listening import Server, listen, stop_signals, url_of
from drover.state.frames import MAX_FRAME_BYTES

log = logging.getLogger("drover.host")


def serve(host: Host) -> None:
    """Block until SIGTERM or SIGINT has shut the host down. A failure of the host is raised."""
    # The port is taken first, so that a host which cannot have it starts no run.
    with listen(host.settings.bind, host.settings.port) as listener:
        anyio.run(_serve, host, listener)


async def _serve(host: Host, listener: socket.socket) -> None:
    server = Server(
        host.app,
        ws="websockets-sansio",
        ws_max_size=MAX_FRAME_BYTES,
        ws_per_message_deflate=False,  # It would encode each change again for each client.
    )
    async with host._running(on_failure=lambda: None) as life:
        with stop_signals() as signals:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(_obey, signals, life)
                tasks.start_soon(_stop_once_drained, server, life)
                log.info("Listening on %s", url_of(listener))
                await server.serve([listener])
                tasks.cancel_scope.cancel()


async def _obey(signals: AsyncIterator[signal.Signals], life: Lifecycle) -> None:
    await anext(signals)
    life.stop()
    await anext(signals)
    life.hurry()


async def _stop_once_drained(server: Server, life: Lifecycle) -> None:
    """Until then, probes and reads are still answered."""
    await life.drained()
    server.should_exit = True
