"""Test your agents offline."""

from drover.testing.scripted import Reply, ScriptedModel, call

__all__ = ["Reply", "ScriptedModel", "call"]
