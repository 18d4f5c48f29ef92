"""Which files a tool may touch."""

import contextlib
import os
import stat
from pathlib import Path, PurePath

from drover_effect import RunContext, ToolError

PATH_CHARS = 4096

_TEMPLATES = (".example", ".sample", ".template")


def is_env_file(name: str) -> bool:
    name = name.casefold().removesuffix("~")  # An editor's backup.
    return name in (".env", ".envrc") or (
        name.startswith(".env.") and not name.endswith(_TEMPLATES)
    )


class Rules:
    """The rules for one operation. Names are compared without case, as some file systems do."""

    def __init__(self, context: RunContext, allow_env_files: bool, allow_git_writes: bool) -> None:
        self.root = context.cwd
        self._allow_env_files, self._allow_git_writes = allow_env_files, allow_git_writes
        self._storage_paths = {os.path.realpath(path).casefold() for path in context.off_limits}
        self._storage_inodes = set()
        for path in context.off_limits:
            with contextlib.suppress(OSError):
                found = os.stat(path)
                self._storage_inodes.add((found.st_dev, found.st_ino))

    def resolve(self, path: str, *, writing: bool = False) -> tuple[str, ...]:
        """The names that lead from the root to `path`, with links resolved, dangling ones too."""
        if "\0" in path or len(path) > PATH_CHARS:
            raise ToolError(f"A path has at most {PATH_CHARS} characters, and no NUL.")
        if path.partition("/")[0] == "~":  # Or a write would make a folder of that name.
            raise ToolError("`~` is not expanded. Use a path inside the working folder.")
        real = Path(os.path.realpath(self.root / path))
        if not real.is_relative_to(self.root):
            raise ToolError(f"{path!r} leads outside the working folder. Use a path inside it.")
        names = real.relative_to(self.root).parts
        # A folder where its journal belongs would keep the storage from opening.
        if any(self.names_storage(str(place)) for place in (real, *real.parents)):
            raise _storage_refusal(path)
        if writing and not self._allow_git_writes:
            given = PurePath(os.path.relpath(self.root / path, self.root)).parts
            if ".git" in map(str.casefold, (*names, *given)):
                raise ToolError(f"{path!r} is under .git, which is read-only.")
        if not os.path.isdir(real):
            self.require_no_secrets(real.name, path)
            self.require_no_secrets(PurePath(path).name, path)
        return names

    def require_no_secrets(self, name: str, path: str) -> None:
        if is_env_file(name) and not self._allow_env_files:
            raise ToolError(f"{path!r} may hold secrets, so it is off limits. Ask the user.")

    def require_ordinary(self, found: os.stat_result, path: str) -> None:
        if self.is_storage(found):
            raise _storage_refusal(path)
        if stat.S_ISDIR(found.st_mode):
            raise ToolError(f"{path!r} is a folder. Name a file in it.")
        if not stat.S_ISREG(found.st_mode):
            raise ToolError(f"{path!r} is not a regular file, so it cannot be opened.")

    def names_storage(self, real_path: str) -> bool:
        return real_path.casefold() in self._storage_paths

    def is_storage(self, found: os.stat_result) -> bool:
        return (found.st_dev, found.st_ino) in self._storage_inodes


def _storage_refusal(path: str) -> ToolError:
    return ToolError(f"{path!r} belongs to the run's storage, so it is off limits.")
