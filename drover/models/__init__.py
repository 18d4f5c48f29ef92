"""Model adapters. Each is imported when a run first needs it."""
