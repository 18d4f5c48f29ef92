"""Running other programs, and keeping what they make for the next bundle."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from drover_effect import ConfigError, printable


def cached(kind: str, key: bytes, make: Callable[[Path], None]) -> Path:
    """The folder that `make` fills, once for each key. It appears whole or not at all."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "drover" / "bundle"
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
    return folder


def run(purpose: str, program: str, *arguments: str | Path) -> None:
    if not (found := shutil.which(program)):
        raise ConfigError(f"Cannot {purpose}: {program} is not on PATH. It comes with Node.js.")
    done = subprocess.run([found, *arguments], capture_output=True, text=True, errors="replace")
    if done.returncode:
        last_lines = (done.stderr or done.stdout).strip().splitlines()[-3:]
        raise ConfigError(f"Cannot {purpose}: {printable(' '.join(last_lines))[-600:]}")
