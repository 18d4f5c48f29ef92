"""Class DC: a Worker for ingress, and one Durable Object for each conversation.

`drover bundle` puts the two together. These are the names that an agents' module may need.
"""

from drover.cloudflare.codemode.executor import DynamicWorkerExecutor
from drover.cloudflare.platform.fetch import FetchTransport
from drover.cloudflare.ports import Alarm, Bindings, Clock, Fetch, Incarnation, Observer

__all__ = [
    "Alarm",
    "Bindings",
    "Clock",
    "DynamicWorkerExecutor",
    "Fetch",
    "FetchTransport",
    "Incarnation",
    "Observer",
]
