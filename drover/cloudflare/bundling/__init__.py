"""Making a folder that workerd can serve: Pyodide, the packages, a user's code and a config."""

from drover.cloudflare.bundling.assembly import bundle

__all__ = ["bundle"]
