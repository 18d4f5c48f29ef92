"""Finding what `module:name` or `file.py:name` means."""

import importlib
import importlib.util
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from drover_effect import ConfigError, printable


def load(target: str) -> tuple[ModuleType, Any]:
    """The module, and the value of the name in it. The working folder is importable."""
    where, _, name = target.rpartition(":")
    if not (where and name.isidentifier()):
        raise ConfigError(f"Expected module:name or file.py:name, not {target!r:.200}.")
    sys.path.insert(0, os.getcwd())
    if where.endswith(".py") and not os.path.isfile(where):
        raise ConfigError(f"There is no file {where!r}.")
    try:
        module = _from_file(Path(where)) if where.endswith(".py") else _from_module(where)
    except (Exception, SystemExit) as error:
        raise ConfigError(f"Cannot load {where!r}: {_describe(error)}") from error
    if not hasattr(module, name):
        raise ConfigError(f"{where!r} defines no {name!r}.")
    return module, getattr(module, name)


def _from_module(name: str) -> ModuleType:
    if name.startswith(".") or "/" in name:
        raise ImportError("a module's name is like app.agents, and a file's ends in .py")
    return importlib.import_module(name)


def _from_file(path: Path) -> ModuleType:
    """Under its own name if that is free, so that a neighbour who imports it gets this one."""
    name = f"_drover_{path.stem}" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path.absolute())
    assert spec and spec.loader
    sys.path.insert(0, str(path.absolute().parent))
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _describe(error: BaseException) -> str:
    """With the last line that ran at the top of a module, in place of a traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    places = [f" ({f.filename}, line {f.lineno})" for f in frames if f.name == "<module>"]
    return printable(f"{type(error).__name__}: {error}{places[-1] if places else ''}")
