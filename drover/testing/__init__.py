"""Test your agents offline. To test a storage adapter, import `conformance` from here."""

from drover.testing.scripted import Reply, ScriptedModel, call

__all__ = ["Reply", "ScriptedModel", "call"]
