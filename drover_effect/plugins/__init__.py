"""Plugins: what one can do, and how the engine calls them."""
