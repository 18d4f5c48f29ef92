"""The inspector's pages, which read and act through the HTTP API."""
