"""`Plugin`, and the values that its hooks take and give."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import field
from functools import cached_property
from typing import Any

from drover_effect.domain.decisions import Deny
from drover_effect.domain.errors import ConfigError
from drover_effect.domain.events import Event
from drover_effect.domain.frozen import frozen
from drover_effect.domain.messages import Message
from drover_effect.domain.results import RunResult
from drover_effect.ports.model import ModelRequest, ModelResponse
from drover_effect.tools.context import RunContext
from drover_effect.tools.tool import Tool


@frozen
class Call:
    """A call whose arguments are valid. Changing these values does not change the call.

    Attributes:
        input: The arguments as JSON, as an approver would see them.
        arguments: The arguments once validated, as the tool gets them. Guard on these.
        messages: The conversation, up to the response that made this call.
    """

    context: RunContext
    tool: Tool[Any, Any]
    input: dict[str, Any]
    arguments: dict[str, Any]
    messages: Sequence[Message] = field(repr=False)


@frozen
class ModelCall:
    """One attempt at a request to the model with this name."""

    context: RunContext
    model: str
    request: ModelRequest


@frozen
class AskApproval:
    """The call needs approval, whatever its tool says."""


@frozen
class Change:
    """Run the call with these arguments instead. They are validated, recorded, and shown."""

    input: Mapping[str, Any]


class Suspended(Exception):
    """Passes through `around_tool` when a subagent pauses. It is no failure: let it go on."""


class Plugin:
    """Subclass this, and override any of its hooks. The first plugin in a list is the outermost.

    One instance serves many runs at once, and their subagents. Hooks run on the run's loop.

    Attributes:
        tools: Functions or `Tool`s that it adds to each run.
    """

    tools: Sequence[Callable[..., Any]] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        """A misspelt guard would guard nothing, and nobody would know."""
        import difflib

        super().__init_subclass__(**options)
        hooks = ("on_event", "check_call", "around_run", "around_model", "around_tool")
        for name in vars(cls).keys() - vars(Plugin).keys():
            for hook in difflib.get_close_matches(name, hooks, 1, 0.85):
                if hook not in vars(cls) and not name.startswith("_"):
                    raise ConfigError(f"{cls.__name__}.{name} is no hook. Did you mean {hook}?")

    @cached_property  # So that an instance can set its own.
    def name(self) -> str:
        """Stored with a run. A resume that lacks a plugin of this name has drifted."""
        return type(self).__name__

    def on_event(self, event: Event) -> None:
        """Observe an event. An exception is logged, and does nothing to the run."""

    async def check_call(self, call: Call) -> Deny | AskApproval | Change | None:
        """Guard a call before it is approved or started. An exception blocks the call.

        It may be asked again about one call: on a resume, and when a later plugin changes the
        arguments. A `Change` counts only the first time, and never once they have been shown.
        """
        return None

    async def around_run(
        self, context: RunContext, proceed: Callable[[], Awaitable[RunResult[Any]]]
    ) -> None:
        """Wrap an attempt. An exception before `proceed` refuses it, and nothing is stored."""
        await proceed()

    async def around_model(
        self, call: ModelCall, proceed: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        """Wrap a request: change it or its response, or answer without `proceed`.

        A `ModelError` counts as the model's. Any other exception is the run's `PluginError`.
        """
        return await proceed(call.request)

    async def around_tool(self, call: Call, proceed: Callable[[], Awaitable[Any]]) -> Any:
        """Wrap a call that has been cleared: change its result, or give one without `proceed`.

        An exception before `proceed` blocks the call, and one after it withholds the result.
        Only an `idempotent` tool may proceed twice, or have an unexpected exception hidden.
        """
        return await proceed()
