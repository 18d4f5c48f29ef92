"""Stored runs: writing them, reading them back, and carrying them on."""
