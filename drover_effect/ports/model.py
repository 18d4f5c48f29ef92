"""The port to a language model."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any, Protocol, runtime_checkable

from drover_effect.domain.frozen import frozen
from drover_effect.domain.messages import Message, Part, StopReason
from drover_effect.domain.settings import NO_SETTINGS, ModelSettings
from drover_effect.domain.usage import Usage


@frozen
class ToolDefinition:
    """What a model is told about a tool. `parameters` is the JSON Schema of an object."""

    name: str
    description: str
    parameters: dict[str, Any]


@frozen
class ModelRequest:
    """One request.

    `output_schema` is the JSON Schema of the final answer, always of an object; `system_prompt`
    already asks for it. Forcing a schema stops all tool calls on many servers. An adapter for
    those forces it only when `force_output` says that no call is expected.

    `memo` is the adapter's own, and lasts for the run: a place to keep what it has encoded.
    """

    system_prompt: str
    messages: Sequence[Message]
    tools: Sequence[ToolDefinition] = ()
    output_schema: dict[str, Any] | None = None
    force_output: bool = False
    settings: ModelSettings = NO_SETTINGS
    memo: dict[object, Any] = field(default_factory=dict, repr=False, compare=False)


@frozen
class ModelResponse:
    """A response that arrived whole. `stop` is `length` if the token limit cut it short."""

    parts: Sequence[Part]
    stop: StopReason = "end"
    usage: Usage = field(default_factory=Usage)


class Deltas(Protocol):
    """Takes the pieces of a response as they arrive. Call it on the run's event loop."""

    def text(self, piece: str) -> None: ...

    def thinking(self, piece: str) -> None: ...


@runtime_checkable
class Model(Protocol):
    """A language model. One instance may serve many runs at once, on any event loop.

    It may also have a method `price(usage: Usage) -> float | None`: the cost in US dollars, or
    `None` if that is unknown. And it may have `context_window`, the most tokens of input, and
    `check(request)`, which raises the `ConfigError` that `respond` would.
    """

    @property
    def name(self) -> str:
        """`provider:model`, such as `openai-chat:gpt-5`."""

    async def respond(self, request: ModelRequest, deltas: Deltas) -> ModelResponse:
        """Make one attempt at a response. Raise `ModelError` on failure; the engine retries."""
