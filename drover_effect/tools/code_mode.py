"""`code_mode`: the tool that runs a program, and the tools chosen for that program."""

import dataclasses
import keyword
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from drover_effect.domain.errors import ConfigError
from drover_effect.ports.code import CodeExecutor, CodeLimits, Signature
from drover_effect.tools.tool import Tool
from drover_effect.tools.toolbox import tools_by_name

_PURPOSE = (
    "Run a program that calls the functions below. Do as much as you can in one program: "
    "you see only what it prints, and its value. Nothing is kept from one program to the next."
)


@dataclass(frozen=True)
class CodeMode:
    """What programs run on, and may call. `names` are those tools that only a run can find."""

    executor: CodeExecutor
    limits: CodeLimits
    tools: Mapping[str, Tool[Any, Any]]
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name, item in self.tools.items():
            if item.needs_approval:
                raise ConfigError(
                    f"Tool {name!r} needs approval, which a program cannot wait for. "
                    "Give it to the agent directly."
                )
            if item.stops_with_run:
                raise ConfigError(f"A program cannot call {name!r}. Give it to the agent directly.")
            if (other := self.functions[_identifier(name)]) is not item:
                raise ConfigError(f"To a program, {name!r} and {other.name!r} are one name.")

    @cached_property
    def functions(self) -> dict[str, Tool[Any, Any]]:
        """The tools, by the names that a program uses."""
        return {_identifier(name): item for name, item in self.tools.items()}

    @cached_property
    def signatures(self) -> list[Signature]:
        return [
            Signature(name, item.description, item.parameters.schema, item.returns)
            for name, item in self.functions.items()
        ]

    @cached_property
    def manual(self) -> str:
        calls = f"A program can make {self.limits.calls} calls, in {self.limits.seconds:g} s."
        return f"{calls}\n\n{self.executor.describe(self.signatures)}"

    def among(self, tools: Mapping[str, Tool[Any, Any]]) -> "CodeMode":
        """With each of its `names` found in a run's tools."""
        if missing := [name for name in self.names if name not in tools]:
            raise ConfigError(
                f"code_mode names {missing[0]!r:.80}, but the run's tools are: {', '.join(tools)}."
            )
        if not self.names:
            return self
        found = tools_by_name([*self.tools.values(), *(tools[name] for name in self.names)])
        return dataclasses.replace(self, tools=found, names=())


def code_mode(
    tools: Sequence[Callable[..., Any] | str],
    *,
    executor: CodeExecutor,
    limits: CodeLimits | None = None,
) -> Tool[..., Any]:
    """A tool, `run_code`, with which the model writes one program that calls many tools.

    Args:
        tools: Functions, `Tool`s, or the names of tools that the run has, such as an MCP
            server's. A named tool can then be called only from a program.
        executor: Runs the programs, and so decides their language.
        limits: On each program.
    """
    if not (isinstance(tools, list | tuple) and tools):
        raise ConfigError(f"code_mode takes a list of tools or their names, not {tools!r:.80}.")
    if isinstance(executor, type) or not isinstance(executor, CodeExecutor):
        raise ConfigError(f"executor must be such as MontyExecutor(), not {executor!r:.80}.")
    if not isinstance(limits, CodeLimits | None):
        raise ConfigError(f"limits must be a CodeLimits, not {limits!r:.80}.")
    given = tools_by_name(item for item in tools if not isinstance(item, str))
    names = tuple(dict.fromkeys(item for item in tools if isinstance(item, str)))
    mode = CodeMode(executor, limits or CodeLimits(), given, names)
    # Sequential, so that a `sequential` call in a program is alone in the whole run.
    return Tool(_unbound, "run_code", _PURPOSE, sequential=True, stops_with_run=True, code=mode)


async def _unbound(code: str) -> str:
    raise ConfigError("Only a run can call run_code.")


def _identifier(name: str) -> str:
    name = name.replace("-", "_")
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"_{name}"
