"""`local:`, a model that runs on this machine, with no key and no server."""

from drover.models.local.model import DEFAULT_MODEL, LocalModel

__all__ = ["DEFAULT_MODEL", "LocalModel"]
