"""Archives of Python, with their bytecode and WebAssembly made ahead of time."""

import io
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path

from drover.cloudflare.bundling.cache import cached, run
from drover.cloudflare.bundling.downloads import PYODIDE, node_modules

_HERE = Path(__file__).parent
_LEFT_OUT = re.compile(r"\.|__pycache__")
_RECIPE = ("prepare.mjs", "precompile.py", "shim/fingerprint.mjs")


def files_in(folder: Path, root: Path, pattern: str = "*") -> dict[str, bytes]:
    """Hidden files are left out, since that is where secrets are kept."""
    return {
        path.relative_to(root).as_posix(): path.read_bytes()
        for path in folder.rglob(pattern)
        if path.is_file() and not any(map(_LEFT_OUT.match, path.relative_to(folder).parts))
    }


def zipped(files: Mapping[str, bytes]) -> bytes:
    """The same files always give the same bytes."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def prepared(source: bytes) -> Path:
    """A folder with `archive.zip`, and each `.wasm` that it needs."""

    def prepare(folder: Path) -> None:
        (given := folder / "source.zip").write_bytes(source)
        pyodide = node_modules() / "pyodide"
        run("compile for Pyodide", "node", _HERE / "prepare.mjs", pyodide, given, folder)
        given.unlink()

    recipe = b"".join((_HERE / name).read_bytes() for name in _RECIPE)
    return cached("archive", PYODIDE.encode() + recipe + source, prepare)
