"""The list of verbs."""

import typer

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def drover() -> None:
    """Run tool-using LLM agents that can be paused, killed and resumed."""
