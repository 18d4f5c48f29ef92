"""Sandboxes: where tools read, write and run commands."""
