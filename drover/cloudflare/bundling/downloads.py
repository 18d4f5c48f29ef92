"""Getting workerd, Pyodide and packages, through npm and pip as the user has set them up."""

import importlib.metadata
import importlib.util
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from drover.cloudflare.bundling.cache import cached, run
from drover_effect import ConfigError

# The shim depends on how these two load, so they move only with the tests.
PYODIDE = "pyodide@314.0.8"
WORKERD = "workerd@1.20270101.1"

_PLATFORM = ("--platform", "pyemscripten_2026_0_wasm32", "--python-version", "3.14")
_ALWAYS = ("anyio", "docstring-parser", "httpx", "pydantic", "sniffio", "starlette")


def node_modules() -> Path:
    def install(folder: Path) -> None:
        options = ("--prefix", folder, "--no-audit", "--no-fund", "--ignore-scripts")
        run("install workerd and Pyodide", "npm", "install", *options, PYODIDE, WORKERD)

    return cached("npm", f"{PYODIDE} {WORKERD}".encode(), install) / "node_modules"


def workerd_binary() -> Path:
    for binary in node_modules().glob("@cloudflare/workerd-*/bin/workerd*"):
        return binary
    raise ConfigError("npm has no workerd for this kind of machine.")


def packages(requirements: Sequence[str]) -> Path:
    """A folder of what drover needs and of `requirements`, built for Pyodide."""
    for requirement in requirements:
        if not requirement[:1].isalnum():
            raise ConfigError(f"A requirement is like 'rich>=14', not {requirement!r:.80}.")
    wanted = [*map(_as_installed, _ALWAYS), *requirements]

    def install(folder: Path) -> None:
        purpose = "install the packages (each needs a wheel that is pure Python or for Pyodide)"
        run(purpose, *_pip(), "--target", folder, "--only-binary", ":all:", *_PLATFORM, *wanted)
        shutil.rmtree(folder / "bin", ignore_errors=True)
        _copy_yaml(folder)

    return cached("packages", "\n".join(wanted).encode(), install)


def _as_installed(name: str) -> str:
    """So that the bundle behaves as the user's own tests do."""
    try:
        return f"{name}=={importlib.metadata.version(name)}"
    except importlib.metadata.PackageNotFoundError:
        return name


def _pip() -> list[str]:
    if not importlib.util.find_spec("pip"):
        raise ConfigError("Bundling needs pip. Add it with: python -m ensurepip")
    return [sys.executable, "-m", "pip", "install", "--disable-pip-version-check", "--no-compile"]


def _copy_yaml(folder: Path) -> None:
    """PyYAML has no wheel for Pyodide, but works without its extension."""
    installed = Path(importlib.import_module("yaml").__path__[0])
    unwanted = shutil.ignore_patterns("_yaml*", "__pycache__")
    shutil.copytree(installed, folder / "yaml", ignore=unwanted, dirs_exist_ok=True)
