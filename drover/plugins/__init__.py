"""The plugins that come with drover. They use only the hooks that any plugin has."""

from drover.plugins.repeated_calls import RepeatedCalls
from drover.plugins.telemetry import OpenTelemetry

__all__ = ["OpenTelemetry", "RepeatedCalls"]
