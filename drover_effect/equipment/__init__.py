"""Giving a run what its spec names: its plugins' tools, subagents, skills and MCP servers."""
