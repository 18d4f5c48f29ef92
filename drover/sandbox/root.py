"""Reading, writing and walking under one folder.

A path is resolved and checked, and then opened a name at a time without following links. So a
link that is swapped in after the check makes the operation fail, and cannot lead it outside.
"""

import contextlib
import functools
import os
import stat
from collections.abc import Callable, Generator, Iterator, Sequence

from drover.sandbox.rules import Rules
from drover_effect import ToolError, limits

FILE_BYTES = 20 * limits.MIB
WALK_DEPTH = 64

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY  # A FIFO must not hang it.

Entries = Generator[tuple[str, Callable[[], bytes]], None, None]


class Root:
    """The file half of a `Sandbox`, for one operation."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules

    def read(self, path: str) -> bytes:
        with self._place(path) as (folder, name):
            return self._read(folder, name, path)

    def write(self, path: str, content: bytes) -> None:
        _require_within_limit(len(content), path)
        if path.endswith(("/", "/.")):
            raise ToolError(f"{path!r} names a folder. Name a file in it.")
        with self._place(path, writing=True) as (folder, name):
            try:
                old = os.lstat(name, dir_fd=folder)
            except FileNotFoundError:
                old = None
            if old:
                self._rules.require_ordinary(old, path)
                # A rename would replace it whatever its own permissions say.
                if not (old.st_mode & 0o222 and os.access(name, os.W_OK, dir_fd=folder)):
                    raise ToolError(f"{path!r} is read-only. Ask the user before changing it.")
            _replace(folder, name, content, old)

    def walk(self, path: str, enter: Callable[[str], bool]) -> Entries:
        with self._place(path) as (folder, name):
            if stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
                base = os.path.join(os.path.realpath(self._rules.root / path), "")
                yield from self._entries(folder, name, base, "", enter)
            else:
                yield "", functools.partial(self._read, folder, name, path)

    def _entries(
        self, parent: int, name: str, base: str, prefix: str, enter: Callable[[str], bool]
    ) -> Entries:
        with _closing(os.open(name, _FOLDER, dir_fd=parent)) as folder:
            with os.scandir(folder) as listing:
                found = sorted((e.name, e.is_dir(follow_symlinks=False)) for e in listing)
            for child, is_folder in found:
                path = f"{prefix}{child}/" if is_folder else prefix + child
                if not self._rules.names_storage(base + path):
                    yield path, functools.partial(self._read, folder, child, path)
                if is_folder and path.count("/") < WALK_DEPTH and enter(path):
                    with contextlib.suppress(OSError):  # It is private, or has just gone.
                        yield from self._entries(folder, child, base, path, enter)

    def _read(self, folder: int, name: str, path: str) -> bytes:
        rules = self._rules
        rules.require_no_secrets(name, path)
        try:
            # Checked before it is opened: to close a storage's file is to drop this process's
            # locks on it. For that reason, one that is swapped in after the check stays open.
            rules.require_ordinary(os.lstat(name, dir_fd=folder), path)
            found = os.fstat(file := os.open(name, _FILE, dir_fd=folder))
            try:
                rules.require_ordinary(found, path)
                _require_within_limit(found.st_size, path)
                content = b""
                while missing := found.st_size - len(content):
                    if not (more := os.read(file, missing)):
                        break
                    content += more
                return content
            finally:
                if not rules.is_storage(found):
                    os.close(file)
        except OSError as error:
            raise _explained(error, path) from error

    @contextlib.contextmanager
    def _place(self, path: str, *, writing: bool = False) -> Iterator[tuple[int, str]]:
        """The open folder that holds `path`, and its name there."""
        try:
            *folders, name = self._rules.resolve(path, writing=writing) or (".",)
            with _closing(self._descend(folders, create=writing)) as folder:
                yield folder, name
        except OSError as error:
            raise _explained(error, path) from error

    def _descend(self, names: Sequence[str], create: bool) -> int:
        folder = os.open(self._rules.root, _FOLDER)
        for name in names:
            with _closing(folder) as parent:
                if create:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(name, dir_fd=parent)
                folder = os.open(name, _FOLDER, dir_fd=parent)
        return folder


def _replace(folder: int, name: str, content: bytes, old: os.stat_result | None) -> None:
    draft = f".drover-{os.urandom(8).hex()}.tmp"
    opener = functools.partial(os.open, mode=0o600 if old else 0o666, dir_fd=folder)
    try:
        with open(draft, "xb", opener=opener) as file:
            file.write(content)
            file.flush()
            if old:
                for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
                    with contextlib.suppress(OSError):  # Not everyone may give a file away.
                        os.fchown(file.fileno(), owner, group)
                os.fchmod(file.fileno(), old.st_mode & 0o777)
            os.fsync(file.fileno())
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(draft, dir_fd=folder)
        raise


@contextlib.contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _require_within_limit(size: int, path: str) -> None:
    if size > FILE_BYTES:
        limit = FILE_BYTES // limits.MIB
        raise ToolError(f"{path!r} is over the limit of {limit} MiB. Use a shell, if you have one.")


def _explained(error: OSError, path: str) -> ToolError:
    if isinstance(error, FileNotFoundError):
        return ToolError(f"{path!r} does not exist. List its folder to find the right name.")
    return ToolError(f"{path!r} cannot be used: {error.strerror}.")
