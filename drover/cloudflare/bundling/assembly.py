"""Putting the parts of a bundle in their folder."""

import importlib.metadata
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from drover.cloudflare.bundling import cache, config, downloads
from drover.cloudflare.bundling.archives import files_in, prepared, zipped
from drover.cloudflare.bundling.sources import locate
from drover_effect import ConfigError

_HERE = Path(__file__).parent
_OF_PYODIDE = ("pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm")
_ARCHIVES = ("packages", "drover", "app")


def bundle(
    target: str,
    out: str | os.PathLike[str],
    *,
    program: str = "drover.cloudflare.program:Program",
    requirements: Sequence[str] = (),
    include: Sequence[str | os.PathLike[str]] = (),
    env: Sequence[str] = (),
    allow: Sequence[str] = ("public",),
    port: int = 8787,
    code_mode: bool = False,
) -> Path:
    """Fill `out`, so that `./workerd serve config.capnp` works there. Its `data` is kept.

    Args:
        target: `module:name` or `file.py:name`, of the agents.
        program: `module:name` of the class that serves them.
        requirements: Packages to add. Each needs a wheel that is pure Python or for Pyodide.
        include: Files and folders to add, besides the modules that the target imports.
        env: Variables to pass on from workerd's environment, besides the token and models' keys.
        allow: The networks that the Worker may reach.
        code_mode: Whether to bind the Worker Loader, which `DynamicWorkerExecutor` needs.
    """
    config.check(env, allow, port)
    out = _require_ours(Path(out))
    target, sources = locate(target)
    sources.add_module(program.partition(":")[0])
    for path in include:
        sources.add_path(Path(path))
    packages = downloads.packages(requirements)
    sources.require_all_in(packages)

    pyodide = downloads.node_modules() / "pyodide"
    folders = {
        "stdlib": prepared((pyodide / "python_stdlib.zip").read_bytes()),
        "packages": prepared(zipped(files_in(packages, packages))),
        "drover": prepared(zipped(_drover_itself())),
    }
    wasm = {path.name: path.read_bytes() for f in folders.values() for path in f.glob("*.wasm")}
    modules = {
        **files_in(_HERE / "shim", _HERE / "shim"),
        **{name: (pyodide / name).read_bytes() for name in _OF_PYODIDE},
        **{f"{name}.zip": (f / "archive.zip").read_bytes() for name, f in folders.items()},
        **wasm,
        "app.zip": zipped(sources.files),
        "contents.mjs": _contents(target, program, sorted(wasm)).encode(),
    }
    names = sorted(modules, key=lambda name: (name != "worker.mjs", name))
    try:
        _write(out, modules, config.config(names, env, allow, port, code_mode=code_mode))
    except OSError as error:
        raise ConfigError(f"Cannot write to {str(out)!r}: {error.strerror}.") from error
    cache.prune()
    return out


def _require_ours(out: Path) -> Path:
    if out.is_file() or (any(out.glob("*")) and not (out / "modules" / "contents.mjs").exists()):
        raise ConfigError(f"{str(out)!r} holds something other than a bundle. Name a new folder.")
    return out


def _drover_itself() -> dict[str, bytes]:
    root = _HERE.parents[2]
    files = files_in(root / "drover", root, "*.py") | files_in(root / "drover_effect", root, "*.py")
    metadata = f"Name: drover-agents\nVersion: {importlib.metadata.version('drover-agents')}\n"
    return files | {"drover_agents.dist-info/METADATA": metadata.encode()}


def _contents(target: str, program: str, wasm: Sequence[str]) -> str:
    """The module that tells the shim what this bundle holds."""
    compiled = (f'"{name.removesuffix(".wasm")}": wasm{n}' for n, name in enumerate(wasm))
    lines = [
        *(f'import {name} from "./{name}.zip";' for name in ("stdlib", *_ARCHIVES)),
        *(f'import wasm{n} from "./{name}";' for n, name in enumerate(wasm)),
        "export { stdlib };",
        f"export const archives = [{', '.join(_ARCHIVES)}];",
        f"export const compiled = {{ {', '.join(compiled)} }};",
        f"export const target = {json.dumps(target)};",
        f"export const program = {json.dumps(program)};",
    ]
    return "\n".join(lines) + "\n"


def _write(out: Path, modules: dict[str, bytes], configuration: str) -> None:
    shutil.rmtree(out / "modules", ignore_errors=True)
    (out / "modules").mkdir(parents=True)
    (out / "data").mkdir(mode=0o700, exist_ok=True)
    for name, content in modules.items():
        (out / "modules" / name).write_bytes(content)
    (out / "config.capnp").write_text(configuration)
    binary = downloads.workerd_binary()
    (copy := out / binary.name).unlink(missing_ok=True)  # It may be running.
    try:
        copy.hardlink_to(binary)
    except OSError:
        shutil.copy(binary, copy)
