"""The host: an ASGI app that accepts work, and sees that it settles. Needs the `server` extra."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from drover.host.access import Authenticate, Caller
    from drover.host.host import Host
    from drover.host.settings import HostSettings
    from drover.host.worker import OptionsFor, RunOptions, Submitted

__all__ = [
    "Authenticate",
    "Caller",
    "Host",
    "HostSettings",
    "OptionsFor",
    "RunOptions",
    "Submitted",
]

# Imported on first use, since a host on another platform has no uvicorn or pydantic-settings.
_MODULES = {
    "Authenticate": "access",
    "Caller": "access",
    "Host": "host",
    "HostSettings": "settings",
    "OptionsFor": "worker",
    "RunOptions": "worker",
    "Submitted": "worker",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'drover.host' has no attribute {name!r}")
        try:
            return getattr(importlib.import_module(f"drover.host.{_MODULES[name]}"), name)
        except ModuleNotFoundError as error:
            from drover_effect import missing_extra

            raise missing_extra(name, "server") from error
