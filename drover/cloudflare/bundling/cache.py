"""Running other programs, and keeping what they make for the next bundle."""

import contextlib
import hashlib
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from drover_effect import ConfigError, printable

_KEPT_SECONDS = 7 * 24 * 3600


def cached(kind: str, key: bytes, make: Callable[[Path], None]) -> Path:
    """The folder that `make` fills, once for each key. It appears whole or not at all."""
    home = _home()
    folder = home / f"{kind}-{hashlib.sha256(key).hexdigest()[:24]}"
    if not folder.exists():
        home.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home) as scratch:
            (draft := Path(scratch, kind)).mkdir()
            make(draft)
            try:
                draft.rename(folder)
            except OSError:
                if not folder.exists():  # If it does, another bundler was quicker.
                    raise
    with contextlib.suppress(OSError):  # The cache may be read-only.
        os.utime(folder)
    return folder


def prune() -> None:
    """Remove what no bundle has used for a week."""
    for folder in _home().iterdir():
        with contextlib.suppress(OSError):  # Another bundler was quicker.
            if folder.stat().st_mtime < time.time() - _KEPT_SECONDS:
                with tempfile.TemporaryDirectory(dir=folder.parent) as doomed:
                    folder.rename(Path(doomed, folder.name))  # Half of it must never be found.


def _home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "drover" / "bundle"


def run(purpose: str, program: str, *arguments: str | Path) -> None:
    if not (found := shutil.which(program)):
        raise ConfigError(f"Cannot {purpose}: {program} is not on PATH. It comes with Node.js.")
    done = subprocess.run([found, *arguments], capture_output=True, text=True, errors="replace")
    if done.returncode:
        last_lines = (done.stderr or done.stdout).strip().splitlines()[-3:]
        raise ConfigError(f"Cannot {purpose}: {printable(' '.join(last_lines))[-600:]}")
