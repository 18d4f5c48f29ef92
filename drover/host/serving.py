"""Serving a host on uvicorn, as a process of its own."""

import logging
import os
import signal
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

import anyio
import uvicorn

from drover.host.host import Host
from drover.host.lifecycle import Lifecycle
from drover.state.frames import MAX_FRAME_BYTES
from drover_effect import ConfigError, printable

log = logging.getLogger("drover.host")

_BACKLOG = 2048
_LAST_REQUESTS_SECONDS = 3


def serve(host: Host) -> None:
    """Block until SIGTERM or SIGINT has shut the host down. A failure of the host is raised."""
    # The port is taken first, so that a host which cannot have it starts no run.
    with _listen(host.settings.bind, host.settings.port) as listener:
        anyio.run(_serve, host, listener)


def _listen(bind: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in bind else socket.AF_INET
    try:
        listener = socket.create_server((bind, port), family=family, backlog=_BACKLOG)
    except (OSError, TypeError) as error:
        code = getattr(error, "errno", None) or 0
        cause = os.strerror(code) if code > 0 else "it is not an address"
        raise ConfigError(f"Cannot listen on {printable(bind)} port {port}: {cause}.") from None
    # Connections inherit this. asyncio sets it only where the protocol was named.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def _serve(host: Host, listener: socket.socket) -> None:
    server = _Server(
        uvicorn.Config(
            host.app,
            lifespan="off",
            ws="websockets-sansio",
            ws_max_size=MAX_FRAME_BYTES,
            ws_per_message_deflate=False,  # It would encode each change again for each client.
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=_LAST_REQUESTS_SECONDS,
        )
    )
    async with host._running(on_failure=lambda: None) as life:
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(_obey, signals, life)
                tasks.start_soon(_stop_once_drained, server, life)
                log.info("Listening on %s", _url(listener))
                await server.serve([listener])
                tasks.cancel_scope.cancel()


async def _obey(signals: AsyncIterator[signal.Signals], life: Lifecycle) -> None:
    await anext(signals)
    life.stop()
    await anext(signals)
    life.hurry()


async def _stop_once_drained(server: uvicorn.Server, life: Lifecycle) -> None:
    """Until then, probes and reads are still answered."""
    await life.drained()
    server.should_exit = True


def _url(listener: socket.socket) -> str:
    address, port, *_ = listener.getsockname()
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # They are the host's, since uvicorn would stop answering before the drain.
