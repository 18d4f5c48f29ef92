"""Where stored runs live."""
