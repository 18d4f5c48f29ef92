"""All that one attempt at a run works with."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import anyio

from drover_effect.domain import limits
from drover_effect.domain.decisions import Decision, PendingCall
from drover_effect.domain.events import Event
from drover_effect.domain.messages import ToolCall
from drover_effect.domain.records import RunEnded
from drover_effect.domain.spec import AgentSpec
from drover_effect.domain.usage import Usage
from drover_effect.engine.control import Control
from drover_effect.engine.journal import Journal
from drover_effect.engine.quota import Meter
from drover_effect.engine.routes import Route, StandIn
from drover_effect.engine.state import RunState
from drover_effect.engine.threaded import ThreadedCall
from drover_effect.plugins.hooks import Hooks
from drover_effect.ports.blocking import Blocking
from drover_effect.ports.model import ToolDefinition
from drover_effect.ports.supplier import AgentRegistry, Supplier
from drover_effect.ports.tasks import Tasks
from drover_effect.tools.context import RunContext
from drover_effect.tools.parameters import Arguments
from drover_effect.tools.tool import Tool

if TYPE_CHECKING:
    from drover_effect.durable.stored_log import StoredLog

OnApproval = Callable[[PendingCall], Decision | Awaitable[Decision | None] | None]


@dataclass(kw_only=True)
class Kit:
    """What a caller gave a run, which its subagents share. Made on the run's event loop."""

    blocking: Blocking
    tasks: Tasks
    publish: Callable[[Event], None]
    routes_for: Callable[[AgentSpec[Any, Any]], Sequence[Route]]
    on_approval: OnApproval | None
    log: "StoredLog | None"  # That of the run at the top.
    agent_registry: AgentRegistry | None
    skills: Supplier | None
    mcp_runtime: Supplier | None
    agents: dict[str, AgentSpec[Any, Any]] = field(default_factory=dict)  # As resolved so far.
    overdue: list[ThreadedCall] = field(default_factory=list)  # Past their timeouts.
    unsettled: dict[str, RunState] = field(default_factory=dict)  # Of the family, by run id.

    @cached_property
    def one_at_a_time(self) -> anyio.Lock:
        """For the `sequential` calls of subagents."""
        return anyio.Lock()

    @cached_property
    def prompting(self) -> anyio.Lock:
        """For a sync `on_approval`."""
        return anyio.Lock()


class Run:
    """Made on the run's event loop. Its tools are the spec's until it has been equipped."""

    def __init__(
        self,
        spec: AgentSpec[Any, Any],
        context: RunContext,
        journal: Journal,
        control: Control,
        routes: Sequence[Route],
        hooks: Hooks,
        kit: Kit,
        parent: "Run | None" = None,
    ) -> None:
        self.spec = spec
        self.context = context
        self.journal = journal
        self.control = control
        self.routes = routes
        self.stand_in: StandIn | None = None
        self.hooks = hooks
        self.kit = kit
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.meter: Meter = Meter(spec.quota, parent.meter if parent else None)
        self.tools: Mapping[str, Tool[Any, Any]] = spec.derived.tools
        self.definitions: Sequence[ToolDefinition] = spec.derived.definitions
        self.instructions = spec.derived.output.instructions if spec.derived.output else ""
        self.before_settling: Callable[[Run], Awaitable[None]] | None = None
        self.on_pause: Callable[[RunState], RunEnded] | None = None  # Gives the record of it.
        self.output: Any = None
        self.memo: dict[object, Any] = {}
        self.unreported: Usage | None = None  # Of responses that a plugin threw away.
        self.doubted: dict[str, list[Arguments]] = {}  # Parsed once, by call id.
        self.slots = anyio.Semaphore(limits.CONCURRENT_CALLS, fast_acquire=True)
        if seconds := spec.quota.max_seconds:
            control.own_deadline = anyio.current_time() + seconds
        if hooks.observers:
            journal.show_to(hooks.observe)

    @property
    def state(self) -> RunState:
        return self.journal.state

    def in_doubt(self) -> dict[str, list[ToolCall]]:
        """The calls that may have taken effect: its own, and those of the rest of its family."""
        if self.parent:
            others = list(self.parent.in_doubt().items())
        else:
            others = [item for run in self.kit.unsettled.values() for item in run.in_doubt.items()]
        failed = self.state.failed
        return {key: calls for key, calls in others if key not in failed} | self.state.in_doubt
