"""The `drover` command. Each verb has a module, and imports what it needs only when it runs."""

import sys

_EXTRA_OF = {
    "typer": "cli",
    "rich": "cli",
    "prometheus_client": "server",
    "pydantic_settings": "server",
    "starlette": "server",
    "uvicorn": "server",
}


def main() -> None:
    """A verb reports a mistake by raising a `DroverError`, which is printed as one line."""
    try:
        from drover.cli.app import app

        app(prog_name="drover")
    except ModuleNotFoundError as error:
        if not (extra := _EXTRA_OF.get((error.name or "").partition(".")[0])):
            raise
        sys.exit(f"drover: this needs an extra: pip install 'drover-agents[{extra}]'")
    except Exception as error:
        from drover_effect import DroverError

        if not isinstance(error, DroverError):
            raise
        sys.exit(f"drover: {error}")
