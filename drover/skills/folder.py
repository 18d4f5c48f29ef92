"""The files of one skill. Nothing outside its folder is read or listed."""

import os
import stat
from collections import deque
from collections.abc import Collection
from pathlib import Path

from drover.skills.skill import Unusable
from drover_effect import ConfigError, Media

TEXT_BYTES = 200 * 1024  # With its list of files, a body still fits in one tool result.
PATH_CHARS = 1024
LISTED_FILES = 200

_MEDIA = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf")


def is_passed_over(name: str) -> bool:
    return name.startswith(".") or name in ("node_modules", "__pycache__", "__MACOSX")


class SkillFolder:
    """Its methods raise `Unusable` or `OSError`."""

    def __init__(self, path: Path, off_limits: Collection[str] = ()) -> None:
        self.root = Path(os.path.realpath(path))
        self._off_limits = {os.path.realpath(file) for file in off_limits}

    def read(self, file: str) -> str | Media:
        if not file.lower().endswith(_MEDIA):
            return self.text(file)
        try:
            return Media.from_path(self._locate(file))
        except ConfigError as error:
            raise Unusable(str(error)) from None

    def text(self, file: str) -> str:
        with self._locate(file).open("rb") as stream:
            content = stream.read(TEXT_BYTES + 1)
        if len(content) > TEXT_BYTES:
            raise Unusable(f"It is over the limit of {TEXT_BYTES // 1024} KiB. Split it up.")
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise Unusable(f"Line {line} is not UTF-8 text. Save the file as UTF-8.") from None
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def listing(self) -> tuple[list[str], bool]:
        """The files that can be asked for, shallowest first, and whether that is all of them."""
        files: list[str] = []
        folders = deque([""])
        for _ in range(LISTED_FILES):
            folder = folders.popleft()
            for entry in self._entries(folder):
                if entry.is_dir(follow_symlinks=False):
                    folders.append(f"{folder}{entry.name}/")
                elif self._has(folder + entry.name):
                    if len(files) == LISTED_FILES:
                        return files, False
                    files.append(folder + entry.name)
            if not folders:
                break
        return files, not folders

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(self.root / folder) as entries:
                wanted = [entry for entry in entries if not is_passed_over(entry.name)]
        except OSError:  # One closed folder should not withhold the instructions.
            return []
        return sorted(wanted, key=lambda entry: entry.name)

    def _has(self, file: str) -> bool:
        try:
            return bool(self._locate(file))
        except (Unusable, OSError):
            return False

    def _locate(self, file: str) -> Path:
        if len(file) > PATH_CHARS or "\0" in file:
            raise Unusable(f"A path has at most {PATH_CHARS:,} characters, and no NUL.")
        path = Path(os.path.realpath(self.root / file.replace("\\", "/")))
        if not path.is_relative_to(self.root):
            raise Unusable("It leads outside the skill's folder.")
        hidden = any(part.startswith(".") for part in path.parts[len(self.root.parts) :])
        if hidden or str(path) in self._off_limits:
            raise Unusable("Hidden files and the run's storage are not part of a skill.")
        # `realpath` gives up at a loop of links, and what follows the loop is left unresolved.
        if os.path.realpath(path, strict=True) != str(path):
            raise Unusable("Its symlinks form a loop.")
        if not stat.S_ISREG(path.stat().st_mode):  # Opening a pipe would wait for ever.
            raise Unusable("It is not a regular file.")
        return path
