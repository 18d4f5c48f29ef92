"""Anthropic's Messages protocol, and the servers that speak it."""

from drover.models.anthropic.model import AnthropicModel

__all__ = ["AnthropicModel"]
