"""The description of an agent."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic

from typing_extensions import TypeForm, TypeVar

from drover_effect.domain.compaction import Compaction
from drover_effect.domain.errors import ConfigError
from drover_effect.domain.fingerprint import digest, shape_of
from drover_effect.domain.formats import InputFormat, OutputFormat
from drover_effect.domain.names import is_id, require_id
from drover_effect.domain.quota import Quota
from drover_effect.domain.settings import ModelSettings
from drover_effect.plugins.hooks import require_plugins
from drover_effect.plugins.plugin import Plugin
from drover_effect.ports.model import Model
from drover_effect.tools.context import RunContext
from drover_effect.tools.tool import Tool
from drover_effect.tools.toolbox import definition_of, require_tool_choice, tools_by_name

In = TypeVar("In", default=str)
Out = TypeVar("Out", default=str)


@dataclass(frozen=True, kw_only=True)
class AgentSpec(Generic[In, Out]):
    """An agent: its model, its tools and its types. Make one and use it for many runs.

    A malformed spec raises `ConfigError` here, and never in a run.

    Attributes:
        id: Names the agent in events and in storage.
        model: A name such as `openai:gpt-5`, one of a run's `model_aliases`, or a `Model`.
        system_prompt: Text, or a function from the `RunContext` to text, called once per run.
        description: What the agent is for.
        input_type: Any type that pydantic can validate.
        output_type: Any type that pydantic can validate.
        output_retries: How often an invalid answer goes back to the model with the reason.
        tools: Functions, sync or async, or `Tool`s.
        subagents: Ids in the run's `agent_registry`. The model gets a `task` tool for them.
        skills: Names in the run's `skills`, or `"*"` for all there.
        mcp_servers: Names in the run's `mcp_runtime`.
        plugins: They come before the run's own.
        quota: Limits on each run, its subagents included.
        settings: How the model is asked.
        compaction: A `Compaction`, or `False` for none.
    """

    id: str
    model: str | Model
    system_prompt: str | Callable[[RunContext], str | Awaitable[str]] = ""
    description: str = ""
    # With these cast to Any, pyright would take a spec's default types to be Any too.
    input_type: TypeForm[In] = str  # type: ignore[assignment]
    output_type: TypeForm[Out] = str  # type: ignore[assignment]
    output_retries: int = 2
    tools: Sequence[Callable[..., Any]] = ()
    subagents: Sequence[str] = ()
    skills: Sequence[str] = ()
    mcp_servers: Sequence[str] = ()
    plugins: Sequence[Plugin] = ()
    quota: Quota = field(default_factory=Quota)
    settings: ModelSettings | Mapping[str, Any] | None = None
    compaction: Compaction | bool = True

    def __post_init__(self) -> None:
        require_id("AgentSpec.id", self.id)
        self._require("model", self.model != "" and isinstance(self.model, str | Model))
        self._require(
            "system_prompt", isinstance(prompt := self.system_prompt, str) or callable(prompt)
        )
        self._require("description", isinstance(self.description, str))
        self._require(
            "output_retries", type(self.output_retries) is int and self.output_retries >= 0
        )
        self._require("tools", isinstance(self.tools, list | tuple))
        self._require("quota", isinstance(self.quota, Quota))
        self._require("compaction", isinstance(self.compaction, Compaction | bool))
        for name in ("subagents", "skills", "mcp_servers"):
            names = getattr(self, name)
            self._require(name, isinstance(names, list | tuple) and all(map(is_id, names)))
            object.__setattr__(self, name, tuple(dict.fromkeys(names)))
        object.__setattr__(self, "tools", tuple(self.tools))
        object.__setattr__(self, "plugins", require_plugins("AgentSpec.plugins", self.plugins))
        self.derived  # noqa: B018  Derive now, so that a bad tool or type raises here.

    def _require(self, name: str, holds: bool) -> None:
        if not holds:
            value = getattr(self, name)
            raise ConfigError(f"AgentSpec.{name} must be {_EXPECTED[name]}, not {value!r:.80}.")

    @cached_property
    def derived(self) -> "Derived":
        """What the engine works with, made once."""
        return Derived(self)

    @property
    def hash(self) -> str:
        """SHA-256 over what shapes behaviour. A resume needs it unchanged."""
        return digest(self.derived.fingerprint)


_EXPECTED = {
    "model": "a name such as 'openai:gpt-5', or a Model",
    "system_prompt": "text, or a function of the run's context",
    "description": "text",
    "output_retries": "a whole number from 0 up",
    "tools": "a list of functions or Tools",
    "subagents": "a list of ids",
    "skills": "a list of names",
    "mcp_servers": "a list of names",
    "quota": "a Quota",
    "compaction": "a Compaction, True or False",
}


class Derived:
    """A spec's schemas and validators."""

    def __init__(self, spec: AgentSpec[Any, Any]) -> None:
        self._spec = spec
        self.tools = tools_by_name(spec.tools)
        self.definitions = tuple(map(definition_of, self.tools.values()))
        self.runs_code = any(item.code for item in self.tools.values())
        self.settings = ModelSettings.of(spec.settings)
        if not (spec.subagents or spec.skills or spec.mcp_servers or spec.plugins):
            require_tool_choice(self.settings, self.tools)  # Otherwise only a run knows its tools.
        self.input = InputFormat(spec.input_type)
        self.output = None if spec.output_type is str else OutputFormat(spec.output_type)
        self.compaction = Compaction() if spec.compaction is True else spec.compaction or None

    @cached_property
    def fingerprint(self) -> dict[str, str]:
        """A digest for each part, so that a report of drift can name the part."""
        spec = self._spec
        parts: dict[str, Any] = {
            "id": spec.id,
            "model": spec.model if isinstance(spec.model, str) else spec.model.name,
            "system_prompt": spec.system_prompt if isinstance(spec.system_prompt, str) else None,
            "input_type": shape_of(self.input.schema),
            "output_type": shape_of(self.output.schema if self.output else None),
        }
        for name in ("subagents", "skills", "mcp_servers"):
            parts[name] = sorted(getattr(spec, name))
        for name, item in self.tools.items():
            parts[f"tool {name!r}"] = _behaviour(item)
        return {name: digest(part) for name, part in parts.items()}


def _behaviour(item: Tool[Any, Any]) -> list[Any]:
    approval = "predicate" if callable(item.needs_approval) else item.needs_approval
    parts = [shape_of(item.parameters.schema), item.idempotent, approval, item.sequential]
    if code := item.code:
        chosen = {name: _behaviour(inner) for name, inner in code.tools.items()}
        parts += [code.executor.language, chosen, sorted(code.names)]
    return parts
