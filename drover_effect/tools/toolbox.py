"""The tools of one run, as a set."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

from drover_effect.domain.errors import ConfigError
from drover_effect.domain.settings import ModelSettings
from drover_effect.ports.model import ToolDefinition
from drover_effect.tools.tool import Tool, tool


def tools_by_name(items: Iterable[Callable[..., Any]]) -> dict[str, Tool[Any, Any]]:
    tools: dict[str, Tool[Any, Any]] = {}
    for item in items:
        made = item if isinstance(item, Tool) else tool(item)
        if made.name in tools:
            raise ConfigError(f"Two tools are named {made.name!r}. Rename one: tool(f, name=...).")
        tools[made.name] = made
    return tools


def definition_of(item: Tool[Any, Any]) -> ToolDefinition:
    return ToolDefinition(item.name, item.description, item.parameters.schema)


def require_tool_choice(settings: ModelSettings, tools: Collection[str]) -> None:
    if (given := settings.tool_choice) is not None:
        choices = ["auto", "none", *(["required", *tools] if tools else [])]
        if given not in choices:
            raise ConfigError(f"tool_choice is one of {', '.join(choices)}; not {given!r:.80}.")
