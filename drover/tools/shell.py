"""`bash`."""

from typing import Annotated

from pydantic import Field

from drover_effect import RunContext, tool


@tool(sequential=True, precondition=lambda context: context.sandbox.require_shell(context))
async def bash(
    command: str, timeout: Annotated[float, Field(gt=0, le=3600)] = 120, *, context: RunContext
) -> str:
    """Run a command in a new bash shell, in the working folder, and get its output and errors.

    It has no input. When it ends, so does everything that it started in the background.

    Args:
        command: The command.
        timeout: Seconds after which it is killed.
    """
    output, code = await context.sandbox.run(context, command, timeout)
    if code == 0:
        return output or "[No output.]"
    ending = f"Killed at its timeout of {timeout:g} s." if code is None else f"Exit code {code}."
    return "\n".join(filter(None, [output.removesuffix("\n"), f"[{ending}]"]))
