"""The `drover` command. Each verb has a module, and imports what it needs only when it runs."""

import sys

_MESSAGE_CHARS = 4000
_OF_EXTRAS = ("typer", "rich", "starlette", "uvicorn", "prometheus_client", "pydantic_settings")


def main() -> None:
    """A verb reports a mistake by raising a `DroverError`, which is printed as one line."""
    try:
        from drover.cli.app import app

        sys.exit(app(prog_name="drover", standalone_mode=False))
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _OF_EXTRAS:
            raise
        from drover_effect import missing_extra

        extra = "server" if sys.argv[1:2] == ["serve"] else "cli"
        sys.exit(f"drover: {missing_extra('This command', extra)}")
    except Exception as error:
        _report(error)


def _report(error: Exception) -> None:
    import typer

    from drover.api.errors import ApiError
    from drover_effect import DroverError, printable

    if isinstance(error, ApiError) and error.tag == "AuthenticationError":
        sys.exit("drover: The token is missing or wrong. Set DROVER_API_TOKEN to the host's.")
    if isinstance(error, DroverError | ApiError):
        sys.exit(f"drover: {printable(str(error), _MESSAGE_CHARS)}")
    if isinstance(error, typer.Abort):  # Ctrl-D, at a question.
        sys.exit(1)
    # Click's errors. Some versions of Typer bring a private copy of their classes.
    if describe := getattr(error, "format_message", None):
        print(f"drover: {printable(describe())} (see --help)", file=sys.stderr)
        sys.exit(2)
    raise error
