"""A client for a drover host. It needs no extra."""

from drover.api.errors import ApiError
from drover.api.shapes import Decided, Overview, RunList, RunListing, RunProgress, RunView
from drover.client.client import Client
from drover.client.operations import HostOperations

__all__ = [
    "ApiError",
    "Client",
    "Decided",
    "HostOperations",
    "Overview",
    "RunList",
    "RunListing",
    "RunProgress",
    "RunView",
]
