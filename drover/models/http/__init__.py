"""What every HTTP protocol shares: connections, event streams and failures."""
