"""Services that speak Chat Completions, and how each differs."""

from drover.models.provider import Provider

PRESETS: dict[str, Provider] = {}
