"""`run_agent`, its handle, and the choice of where a run executes."""
