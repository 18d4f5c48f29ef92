"""The default sandbox."""

from collections.abc import Callable, Generator
from typing import TYPE_CHECKING

from drover_effect import ConfigError, RunContext

if TYPE_CHECKING:
    from drover.sandbox.root import Root

_NO_SHELL = (
    "This run's sandbox has no shell. Pass sandbox=BubblewrapSandbox() for a confined one, "
    "or sandbox=LocalSandbox() for an unconfined one."
)


class FileSandbox:
    """Files under the run's `cwd`, and no shell.

    Args:
        allow_env_files: Let file tools open `.env` files, which usually hold secrets.
        allow_git_writes: Allow writes under `.git`, where a hook or a setting can run code.
    """

    kind = "files"

    def __init__(self, *, allow_env_files: bool = False, allow_git_writes: bool = False) -> None:
        if not (isinstance(allow_env_files, bool) and isinstance(allow_git_writes, bool)):
            raise ConfigError("allow_env_files and allow_git_writes must be True or False.")
        self.allow_env_files = allow_env_files
        self.allow_git_writes = allow_git_writes

    def read(self, context: RunContext, path: str) -> bytes:
        return self._root(context).read(path)

    def write(self, context: RunContext, path: str, content: bytes) -> None:
        self._root(context).write(path, content)

    def walk(
        self, context: RunContext, path: str, enter: Callable[[str], bool]
    ) -> Generator[tuple[str, Callable[[], bytes]], None, None]:
        return self._root(context).walk(path, enter)

    def require_shell(self, context: RunContext) -> None:
        raise ConfigError(_NO_SHELL)

    async def run(
        self, context: RunContext, command: str, timeout: float
    ) -> tuple[str, int | None]:
        raise ConfigError(_NO_SHELL)

    def _root(self, context: RunContext) -> "Root":
        # Every run has a sandbox, and few of them touch a file.
        from drover.sandbox.root import Root
        from drover.sandbox.rules import Rules

        return Root(Rules(context, self.allow_env_files, self.allow_git_writes))
