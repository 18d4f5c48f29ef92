"""Taking a port, and answering on it with uvicorn."""

import os
import signal
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import anyio
import uvicorn
from starlette.types import ASGIApp

from drover_effect import ConfigError, printable

_BACKLOG = 2048
_LAST_REQUESTS_SECONDS = 3
# Longer than the client and most proxies keep an idle connection. If this end closed it first, a
# request sent at that moment would be lost.
_KEEP_IDLE_SECONDS = 75


def listen(bind: str, port: int) -> socket.socket:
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


def url_of(listener: socket.socket) -> str:
    address, port, *_ = listener.getsockname()
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


def stop_signals() -> AbstractContextManager[AsyncIterator[signal.Signals]]:
    return anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM)


class Server(uvicorn.Server):
    """It leaves the lifespan, logging and signals to its owner."""

    def __init__(self, app: ASGIApp, **options: Any) -> None:
        super().__init__(
            uvicorn.Config(
                app,
                lifespan="off",
                log_config=None,
                access_log=False,
                server_header=False,
                timeout_graceful_shutdown=_LAST_REQUESTS_SECONDS,
                timeout_keep_alive=_KEEP_IDLE_SECONDS,
                **options,
            )
        )

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # uvicorn would stop answering before a host's drain.
