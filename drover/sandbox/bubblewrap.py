"""The sandbox whose shell is confined by bubblewrap."""

import contextlib
import functools
import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

import anyio.to_thread

from drover.sandbox.commands import SYSTEM_PATH, find_bash, require_passable, run_command
from drover.sandbox.files import FileSandbox
from drover.sandbox.rules import is_env_file
from drover_effect import ConfigError, RunContext

# Not all of `/`: a read-only mount still lets a command read keys, and connect to a unix socket.
_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/passwd", "/etc/group"),
)
_CONFINEMENT = (
    *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
    *("--die-with-parent", "--new-session"),
    *("--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
    *(word for path in _SYSTEM for word in ("--ro-bind-try", path, path)),
)

_Mount = tuple[str | Path, ...]


class BubblewrapSandbox(FileSandbox):
    """Files under the run's `cwd`, and a shell that can change nothing else. Linux only.

    The shell has no network and no capabilities, and sees only `cwd` and the system's programs.

    Args:
        readable: More files and folders that the shell may read, such as a virtual environment.
        allow_env_files: Let file tools and the shell open `.env` files. Otherwise all of `cwd`
            is searched for them before each command.
        allow_git_writes: Let file tools and the shell write under `.git`.
    """

    kind = "bubblewrap"

    def __init__(
        self,
        *,
        readable: Iterable[str | os.PathLike[str]] = (),
        allow_env_files: bool = False,
        allow_git_writes: bool = False,
    ) -> None:
        super().__init__(allow_env_files=allow_env_files, allow_git_writes=allow_git_writes)
        if isinstance(readable, str | os.PathLike):
            raise ConfigError("readable must be a list of paths, not one path.")
        # Resolved now, before any command has had the chance to put a link in the way.
        self._readable = {Path(os.path.abspath(p)): Path(os.path.realpath(p)) for p in readable}

    def require_shell(self, context: RunContext) -> None:
        require_passable(context.env)
        if Path("/") in (context.cwd, *self._readable.values()):
            raise ConfigError("With '/' as cwd or in readable, a shell is not confined. Name less.")
        for path in self._readable:
            if not os.path.exists(path):
                raise ConfigError(f"readable has {str(path)!r}, which does not exist.")
        _bubblewrap()

    async def run(
        self, context: RunContext, command: str, timeout: float
    ) -> tuple[str, int | None]:
        shell = [_bubblewrap(), *_CONFINEMENT]
        shell += await anyio.to_thread.run_sync(
            lambda: [str(word) for mount in self._mounts(context) for word in mount],
            abandon_on_cancel=True,
        )
        shell += ["--remount-ro", "/", "--chdir", str(context.cwd), find_bash(SYSTEM_PATH)]
        return await run_command(context, shell, {"HOME": "/tmp"}, command, timeout)

    def _mounts(self, context: RunContext) -> Iterator[_Mount]:
        """In order: each covers those before it."""
        root = context.cwd
        outside = {
            at: real
            for at, real in self._readable.items()
            if not (at.is_relative_to(root) or real.is_relative_to(root))
        }
        yield from (("--ro-bind", real, at) for at, real in outside.items())
        yield "--bind", root, root
        storage = [Path(os.path.realpath(path)) for path in context.off_limits]
        # A mount point cannot be renamed, so no command can move the storage out from its cover.
        for folder in sorted({p for file in storage for p in file.parents if root in p.parents}):
            yield "--bind", folder, folder
        git = root / ".git"
        if not self.allow_git_writes and git.exists() and not git.is_symlink():
            yield "--ro-bind", git, git
        if not self.allow_env_files:
            yield from _env_covers(root)
        views = {**{Path(path): Path(path) for path in _SYSTEM}, **outside, root: root}
        for file in storage:
            if file.is_relative_to(root):
                # Else a command could plant a journal. This makes the file without opening it.
                with contextlib.suppress(OSError):
                    os.mknod(file, 0o600)
            for at, real in views.items():
                if file.is_relative_to(real) and file.exists():
                    yield "--ro-bind", os.devnull, at / file.relative_to(real)


def _env_covers(root: Path) -> Iterator[_Mount]:
    """No folder is skipped by its name, since a command can rename one."""
    folders = [str(root)]
    while folders:
        try:
            entries = _entries(folder := folders.pop())
        except FileNotFoundError:
            continue
        except OSError:  # A command could change its mode, and then read what is in it.
            yield "--perms", "0000", "--tmpfs", folder
            continue
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                folders.append(os.path.join(folder, entry.name))
            elif is_env_file(entry.name):
                real = Path(os.path.realpath(entry))
                if real.is_relative_to(root) and os.path.isfile(real):
                    yield "--ro-bind", os.devnull, real


def _entries(folder: str) -> list[os.DirEntry[str]]:
    # Through the dot, this also fails for a folder that can be listed but not entered.
    with os.scandir(os.path.join(folder, ".")) as entries:
        return list(entries)


def _bubblewrap() -> str:
    if found := shutil.which("bwrap"):
        return _proven(os.path.abspath(found))
    raise ConfigError("BubblewrapSandbox needs bwrap on PATH. Install the bubblewrap package.")


@functools.cache
def _proven(program: str) -> str:
    """Once it has worked, the trial is not made again. A later failure runs no command either."""
    trial = [program, *_CONFINEMENT, find_bash(SYSTEM_PATH), "-c", ":"]
    try:
        ended = subprocess.run(
            trial, stdin=subprocess.DEVNULL, capture_output=True, env={}, timeout=10
        )
        if not ended.returncode:
            return program
        cause = ended.stderr.decode(errors="replace").strip()[:500]
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = type(error).__name__
    raise ConfigError(
        f"bubblewrap cannot confine a shell here ({cause}). "
        "It must be version 0.8 or later, and be allowed to make user namespaces."
    )
