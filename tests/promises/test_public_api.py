"""The public API is what `public_api.txt` says, so that nothing changes by accident.

After a change that you mean, run this file as a script. A line that it adds is a new promise, and
one that it removes or alters may break users: see docs/versions.md.
"""

import dataclasses
import importlib
import inspect
import pkgutil
import re
from pathlib import Path
from typing import Literal, get_args, get_origin

import yaml
from typer.main import get_command
from typing_extensions import is_protocol, is_typeddict

from drover import Event
from drover.api.errors import STATUS
from drover.api.openapi import document
from drover.cli.app import app

PROMISED = Path(__file__).with_name("public_api.txt")
REFERENCE = Path(__file__).parents[2] / "docs" / "reference.md"
MODULES = ["", ".client", ".cloudflare", ".codemode", ".host", ".state", ".testing", ".tools"]
SYNTAX = {"__call__", "__enter__", "__aenter__", "__iter__", "__aiter__", "__getitem__"}


def public_names():
    """Each with the options that the reference gives it."""
    modules = [importlib.import_module(f"drover{suffix}") for suffix in MODULES]
    names = {f"{module.__name__}.{name}": {} for module in modules for name in module.__all__}
    for name, block in re.findall(r"^::: (\S+)\n((?: .*\n)*)", REFERENCE.read_text("utf-8"), re.M):
        names[name] = yaml.safe_load(block)["options"] if block else {}
    return sorted(names.items())


def parameters(function):
    """Without annotations, which each Python prints in its own way. tests/types holds those."""

    def bare(item):
        is_plain = item.default is item.empty or isinstance(item.default, str | float | int | None)
        return item.replace(annotation=item.empty, default=item.default if is_plain else ...)

    found = map(bare, inspect.signature(function).parameters.values())
    return str(inspect.Signature(list(found))).replace("Ellipsis", "...")


def described(name, value, options):
    if get_origin(value) is Literal:
        yield from (f"{name} may be {choice!r}" for choice in get_args(value))
    elif inspect.isfunction(value):
        yield f"{'async ' * inspect.iscoroutinefunction(value)}{name}{parameters(value)}"
    elif is_typeddict(value):
        yield from (f"{name}[{key!r}]" for key in value.__annotations__)
    elif inspect.isclass(value) and get_origin(value) is None:
        yield name
        yield from members(name, value, options)
    else:
        yield name


def members(name, kind, options):
    """Fields, and the methods and properties that the reference shows."""
    bases = reversed(kind.__mro__) if options.get("inherited_members", True) else [kind]
    ours = [base for base in bases if base.__module__.startswith("drover")]
    found = {key: value for base in ours for key, value in vars(base).items()}
    is_port = is_protocol(kind)
    if "__init__" in found and not is_port:
        yield f"{name}.__init__{parameters(found['__init__'])}"
    if dataclasses.is_dataclass(kind):
        late = [field.name for field in dataclasses.fields(kind) if not field.init]
        yield from (f"{name}.{key}" for key in late if not key.startswith("_"))
    yield from (f"{name}.{key}" for key in getattr(kind, "model_fields", ()))
    shown = options.get("members", found) or ()
    for key, value in sorted(found.items()):
        value = getattr(value, "__func__", value)
        is_code = inspect.isfunction(value) or isinstance(value, property)
        is_shown = key in shown and not key.startswith("_") and (is_port or value.__doc__)
        if is_code and (is_shown or key in SYNTAX):
            yield from described(f"{name}.{key}", value, {})


def python_api():
    for name, options in public_names():
        yield from described(name, pkgutil.resolve_name(name), options)
    for event in get_args(Event):
        yield f"event {event.__dataclass_fields__['kind'].default} is {event.__name__}"


def http_api():
    contract = document()
    for path, methods in contract["paths"].items():
        for method, operation in methods.items():
            names = [item["name"] for item in operation.get("parameters", ())]
            yield f"{method.upper()} {path} ({', '.join(names)})"
    for name, schema in contract["components"]["schemas"].items():
        yield f"json {name} {{{', '.join(sorted(schema.get('properties', ())))}}}"
    yield from (f"status {status} is {tag}" for tag, status in STATUS.items())


def command_line():
    for verb, command in sorted(get_command(app).commands.items()):
        words = [word for item in command.params for word in item.opts + item.secondary_opts]
        yield " ".join(["$ drover", verb, *words])


def public_api():
    return [*python_api(), *sorted(http_api()), *command_line()]


def test_the_api_is_as_promised():
    promised, actual = set(PROMISED.read_text().splitlines()), set(public_api())
    assert sorted(promised - actual) == [], "These promises are broken."
    assert sorted(actual - promised) == [], "These are new. Run this file to promise them."


if __name__ == "__main__":
    PROMISED.write_text("".join(f"{line}\n" for line in public_api()))
