"""Run inside Pyodide by `prepare.mjs`: adds bytecode to an archive, and loads its extensions."""

import ctypes
import functools
import importlib.util
import py_compile
import zipfile
from pathlib import Path

ROOT = Path("/app")
UNCHECKED = py_compile.PycInvalidationMode.UNCHECKED_HASH

to_bytecode = functools.partial(py_compile.compile, quiet=2, invalidation_mode=UNCHECKED)


def precompile() -> None:
    with zipfile.ZipFile("/source.zip") as source, zipfile.ZipFile("/archive.zip", "w") as archive:
        source.extractall(ROOT)
        # The standard library is imported from its archive, where bytecode stands for its source.
        is_stdlib = "os.py" in source.namelist()
        for name in source.namelist():
            path = ROOT / name
            if name.endswith(".py"):
                bytecode = f"{name}c" if is_stdlib else importlib.util.cache_from_source(name)
                if to_bytecode(str(path), "/pyc", name):
                    archive.write("/pyc", bytecode)
                    if is_stdlib:
                        continue
            elif name.endswith(".so"):
                ctypes.CDLL(str(path))
            archive.write(path, name)


if __name__ == "__main__":
    precompile()
