"""Finding a user's code by following its imports, without running it."""

import ast
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from drover.cloudflare.bundling.archives import files_in
from drover_effect import ConfigError

_BUILT_IN = {*sys.stdlib_module_names, "drover", "drover_effect", "js", "pyodide"}


@dataclass
class Sources:
    """The modules found in `roots`, and who needs each module that is not there."""

    roots: Sequence[Path]
    files: dict[str, bytes] = field(default_factory=dict)
    needs: dict[str, str] = field(default_factory=dict)

    def add_module(self, name: str) -> bool:
        """With its whole package and all that it imports. False if it is not the user's."""
        top = name.partition(".")[0]
        if top in _BUILT_IN:
            return False
        for root in self.roots:
            alone = root / f"{top}.py"
            found = files_in(root / top, root, "*.py")
            if alone.is_file() and f"{top}/__init__.py" not in found:
                found = {alone.name: alone.read_bytes()}
            if found:
                new = found.keys() - self.files.keys()
                self.files |= found
                for file in sorted(new):
                    self._follow(file)
                return True
        return False

    def add_path(self, path: Path) -> None:
        """A file or folder, at the place that it has beside the user's modules."""
        path = path.resolve()
        root = next((root for root in self.roots if path.is_relative_to(root)), None)
        if not (root and path.exists()):
            raise ConfigError(f"Cannot include {str(path)!r}: it is not in the working folder.")
        name = path.relative_to(root).as_posix()
        self.files |= files_in(path, root) if path.is_dir() else {name: path.read_bytes()}

    def require_all_in(self, packages: Path) -> None:
        for module, file in self.needs.items():
            if not any(packages.glob(module)) and not any(packages.glob(f"{module}.*")):
                raise ConfigError(
                    f"{file} imports {module}, which is not in the bundle. "
                    "Name the package that has it, with --with."
                )

    def _follow(self, file: str) -> None:
        try:
            tree = ast.parse(self.files[file], file)
        except (SyntaxError, ValueError) as error:
            raise ConfigError(f"Cannot read {file}: {error}") from error
        for node in ast.walk(tree):
            for module in _imported_by(node):
                # An import under `if`, `try` or `def` may never be made.
                if not self.add_module(module) and module not in _BUILT_IN and node in tree.body:
                    self.needs.setdefault(module, file)


def locate(target: str) -> tuple[str, Sources]:
    """`module:name` for a target that may be `file.py:name`, and the code that it needs."""
    where, _, name = target.rpartition(":")
    if not (where and name.isidentifier()):
        raise ConfigError(f"Expected module:name or file.py:name, not {target!r:.200}.")
    module, roots = where, [Path.cwd().resolve()]
    if where.endswith(".py"):
        module, roots = Path(where).stem, [Path(where).resolve().parent, *roots]
    if not all(part.isidentifier() for part in module.split(".")):
        raise ConfigError(f"{module!r:.200} cannot be the name of a module. Rename it.")
    if module.partition(".")[0] in _BUILT_IN:
        raise ConfigError(f"The bundle has a module {module!r} of its own. Rename yours.")
    sources, path = Sources(roots), module.replace(".", "/")
    if not any((roots[0] / f"{path}{end}").is_file() for end in (".py", "/__init__.py")):
        raise ConfigError(f"There is no {where!r} in the working folder.")
    sources.add_module(module)
    return f"{module}:{name}", sources


def _imported_by(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Import(names=names):
            yield from (alias.name.partition(".")[0] for alias in names)
        case ast.ImportFrom(module=str(module), level=0):
            yield module.partition(".")[0]
