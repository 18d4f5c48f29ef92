"""Crossing between threads and event loops. The facade and the adapters share these."""
