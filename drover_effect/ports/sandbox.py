"""The port through which tools reach files and a shell."""

from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Protocol, runtime_checkable

if TYPE_CHECKING:
    from drover_effect.tools.context import RunContext


@runtime_checkable
class Sandbox(Protocol):
    """A policy with no state. The context gives the root (`cwd`), `env` and `off_limits`.

    Paths are the model's own text. A refusal or an ordinary failure is a `ToolError`.
    The file methods block, and are called in worker threads.
    """

    @property
    def kind(self) -> str:
        """Stored with a run. A resume in another kind of sandbox has drifted."""

    def read(self, context: "RunContext", path: str) -> bytes:
        """The whole of a file."""

    def write(self, context: "RunContext", path: str, content: bytes) -> None:
        """Create or replace a file, all at once, with any folders that it needs."""

    def walk(
        self, context: "RunContext", path: str, enter: Callable[[str], bool]
    ) -> Generator[tuple[str, Callable[[], bytes]], None, None]:
        """Each entry under `path`, in order, and a function that reads it until the next comes.

        Names are relative to `path`. A folder's ends in `/`, and `enter` says whether to go into
        it. Links are not followed. If `path` is a file, it is the one entry, and its name is empty.
        """

    def require_shell(self, context: "RunContext") -> None:
        """Raise `ConfigError` unless `run` can work, and confine as it promises."""

    async def run(
        self, context: "RunContext", command: str, timeout: float
    ) -> tuple[str, int | None]:
        """A shell command's output and exit code, which is `None` if it timed out.

        However it ends, cancellation included, it leaves no process behind.
        """
