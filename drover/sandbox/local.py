"""The sandbox whose shell is not confined."""

import os

from drover.sandbox.commands import find_bash, require_passable, run_command
from drover.sandbox.files import FileSandbox
from drover_effect import RunContext

_FROM_HOST = ("PATH", "HOME", "USER", "TMPDIR")


class LocalSandbox(FileSandbox):
    """Files under the run's `cwd`, and an **unconfined** shell.

    A command can do all that this process can: reach the network, and read or change any file,
    the storage's and `.env` included. Use it in a container, or with approval for each command.
    """

    kind = "local-unconfined"

    def require_shell(self, context: RunContext) -> None:
        require_passable(context.env)
        find_bash()

    async def run(
        self, context: RunContext, command: str, timeout: float
    ) -> tuple[str, int | None]:
        base = {name: os.environ[name] for name in _FROM_HOST if name in os.environ}
        return await run_command(context, [find_bash()], base, command, timeout)
