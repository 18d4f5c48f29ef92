"""A client for a drover host. It needs no extra."""

from drover.api.errors import ApiError
from drover.api.shapes import RunList, RunListing, RunView
from drover.client.client import Client
from drover.client.operations import HostOperations

__all__ = ["ApiError", "Client", "HostOperations", "RunList", "RunListing", "RunView"]
