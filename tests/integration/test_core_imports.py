"""The core imports nothing that Pyodide lacks."""

import ast
import sys
from pathlib import Path

import drover_effect

ALLOWED = sys.stdlib_module_names | {
    "annotationlib",  # In the standard library from Python 3.14.
    "anyio",
    "docstring_parser",
    "drover_effect",
    "pydantic",
    "pydantic_core",
    "typing_extensions",
}


def test_the_core_imports_only_the_allowed_packages():
    imported = set()
    for file in Path(drover_effect.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            match node:
                case ast.Import(names=aliases):
                    imported |= {alias.name for alias in aliases}
                case ast.ImportFrom(module=str(module), level=0):
                    imported.add(module)

    assert {name.partition(".")[0] for name in imported} - ALLOWED == set()
