"""The `drover` command. Each verb has a module, and imports what it needs only when it runs."""

import sys

_MESSAGE_CHARS = 4000
_EXTRA_OF = {
    "typer": "cli",
    "rich": "cli",
    "prometheus_client": "server",
    "pydantic_settings": "server",
    "starlette": "cli",
    "uvicorn": "cli",
}


def main() -> None:
    """A verb reports a mistake by raising a `DroverError`, which is printed as one line."""
    try:
        from drover.cli.app import app

        sys.exit(app(prog_name="drover", standalone_mode=False))
    except ModuleNotFoundError as error:
        if not (extra := _EXTRA_OF.get((error.name or "").partition(".")[0])):
            raise
        sys.exit(f"drover: this needs an extra: pip install 'drover-agents[{extra}]'")
    except Exception as error:
        _report(error)


def _report(error: Exception) -> None:
    import typer

    from drover.api.errors import ApiError
    from drover_effect import DroverError, printable

    if isinstance(error, DroverError | ApiError):
        sys.exit(f"drover: {printable(str(error), _MESSAGE_CHARS)}")
    if isinstance(error, typer.Abort):  # Ctrl-D, at a question.
        sys.exit(1)
    # Click's errors. Some versions of Typer bring a private copy of their classes.
    if describe := getattr(error, "format_message", None):
        print(f"drover: {printable(describe())} (see --help)", file=sys.stderr)
        sys.exit(2)
    raise error
