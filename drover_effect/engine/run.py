"""All that one attempt at a run works with."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import anyio

from drover_effect.domain import limits
from drover_effect.domain.decisions import Decision, PendingCall
from drover_effect.domain.spec import AgentSpec
from drover_effect.engine.control import Control
from drover_effect.engine.journal import Journal
from drover_effect.engine.routes import Route
from drover_effect.engine.state import RunState
from drover_effect.engine.threaded import ThreadedCall
from drover_effect.ports.blocking import Blocking
from drover_effect.ports.tasks import Tasks
from drover_effect.tools.context import RunContext
from drover_effect.tools.parameters import Arguments

OnApproval = Callable[[PendingCall], Decision | Awaitable[Decision | None] | None]


@dataclass(slots=True)
class Run:
    """Made on the run's event loop."""

    spec: AgentSpec[Any, Any]
    context: RunContext
    journal: Journal
    control: Control
    routes: Sequence[Route]
    blocking: Blocking
    tasks: Tasks
    on_approval: OnApproval | None
    output: Any = None
    memo: dict[object, Any] = field(default_factory=dict)
    overdue: list[ThreadedCall] = field(default_factory=list)  # Past their timeouts.
    doubted: dict[str, list[Arguments]] = field(default_factory=dict)  # Parsed once, by call id.
    slots: anyio.Semaphore = field(
        default_factory=lambda: anyio.Semaphore(limits.CONCURRENT_CALLS, fast_acquire=True)
    )
    prompting: anyio.Lock = field(default_factory=anyio.Lock)

    def __post_init__(self) -> None:
        if seconds := self.spec.quota.max_seconds:
            self.control.deadline = anyio.current_time() + seconds

    @property
    def state(self) -> RunState:
        return self.journal.state
