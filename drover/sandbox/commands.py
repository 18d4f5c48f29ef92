"""Running one command, bounded in time and in output."""

import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import anyio

from drover_effect import ConfigError, RunContext, ToolError

COMMAND_BYTES = 100_000
OUTPUT_BYTES = 64 * 1024
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"

_KEEPER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("keeper.py")))
_BASE = {"PATH": SYSTEM_PATH, "LANG": "C.UTF-8", "TERM": "dumb"}
_SECONDS_TO_DIE = 2


def find_bash(search_path: str | None = None) -> str:
    if found := shutil.which("bash", path=search_path):
        return os.path.abspath(found)
    raise ConfigError("The sandbox's shell is bash, which is not installed.")


def require_passable(env: Mapping[str, str]) -> None:
    for name, value in env.items():
        if not name or "=" in name or "\0" in name + value:
            shown = name.partition("=")[0]
            raise ConfigError(
                f"env has {shown!r}, which a shell cannot take: a name is not empty and has "
                "no '=', and neither a name nor a value has a NUL."
            )


async def run_command(
    context: RunContext, shell: Sequence[str], base: Mapping[str, str], command: str, timeout: float
) -> tuple[str, int | None]:
    """`Sandbox.run`, for the shell that these arguments start."""
    if "\0" in command or len(command.encode(errors="replace")) > COMMAND_BYTES:
        raise ToolError(
            f"A command has at most {COMMAND_BYTES} bytes, and no NUL. Put a long one in a file."
        )
    try:
        keeper = subprocess.Popen(
            [*_KEEPER, *shell, "-c", "--", command],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=context.cwd,
            env={**_BASE, **base, **context.env},
            start_new_session=True,  # Ctrl-C pauses a run, which lets its tools finish.
        )
    except OSError as error:
        raise ToolError(f"The shell did not start: {error.strerror}.") from error
    with keeper:
        assert keeper.stdin and keeper.stdout
        output = _Output(keeper.stdout.fileno())
        try:
            with anyio.move_on_after(timeout) as waiting:
                await output.collect()
        finally:
            if not output.has_ended:
                with contextlib.suppress(BrokenPipeError):
                    keeper.stdin.write(b"!")  # Closing would not do: a fork may hold a copy.
                try:
                    with anyio.move_on_after(_SECONDS_TO_DIE, shield=True):
                        await output.collect()
                finally:
                    keeper.kill()
    return output.text(context.env), None if waiting.cancelled_caught else keeper.returncode


class _Output:
    """The start and the end of what comes through a pipe."""

    def __init__(self, pipe: int) -> None:
        self._pipe = pipe
        self._kept = bytearray()
        self._dropped = 0
        self.has_ended = False

    async def collect(self) -> None:
        while not self.has_ended:
            await anyio.wait_readable(self._pipe)
            self._kept += (chunk := os.read(self._pipe, OUTPUT_BYTES))
            self.has_ended = not chunk
            if (excess := len(self._kept) - OUTPUT_BYTES) > 0:
                del self._kept[OUTPUT_BYTES // 2 : OUTPUT_BYTES // 2 + excess]
                self._dropped += excess

    def text(self, env: Mapping[str, str]) -> str:
        if not self._dropped:
            return self._kept.decode(errors="replace")
        # Whole lines where there are any.
        start, end = self._kept[: OUTPUT_BYTES // 2], self._kept[OUTPUT_BYTES // 2 :]
        start, end = start.rpartition(b"\n")[0] or start, end.partition(b"\n")[2] or end
        for value in map(os.fsencode, env.values()):  # Half of one would not be redacted.
            start = _without_opening(start, value)
            end = _without_opening(end[::-1], value[::-1])[::-1]
        dropped = self._dropped + OUTPUT_BYTES - len(start) - len(end)
        return (start + b"\n[%d bytes left out.]\n" % dropped + end).decode(errors="replace")


def _without_opening(text: bytearray, value: bytes) -> bytearray:
    """`text`, less any unfinished `value` that it ends with."""
    lengths = range(min(len(value) - 1, len(text)), 0, -1)
    cut = next((length for length in lengths if text.endswith(value[:length])), 0)
    return text[: len(text) - cut]
