"""What a run tells its readers."""

import functools
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from drover_effect.domain.decisions import PendingCall
from drover_effect.domain.errors import RunError
from drover_effect.domain.frozen import frozen
from drover_effect.domain.results import Status
from drover_effect.domain.text import dump_json
from drover_effect.domain.usage import Usage


@dataclass(frozen=True, slots=True, kw_only=True)
class _Event:
    run_id: str
    time: float
    """Seconds since the epoch."""

    def to_json(self) -> str:
        """The event as a JSON object with the same field names."""
        kind: type = type(self)
        return dump_json({name: getattr(self, name) for name in _shown(kind)}).decode()


@functools.cache
def _shown(kind: type) -> list[str]:
    return [f.name for f in fields(kind) if f.repr]


@frozen
class RunStart(_Event):
    """The run began, or was resumed."""

    agent_id: str
    resumed: bool
    kind: Literal["run_start"] = "run_start"


@frozen
class TurnStart(_Event):
    """The model is about to be asked. Turns count from 1."""

    turn: int
    kind: Literal["turn_start"] = "turn_start"


@frozen
class AssistantDelta(_Event):
    """A piece of the model's text. Live only, never stored."""

    text: str
    kind: Literal["assistant_delta"] = "assistant_delta"


@frozen
class ThinkingDelta(_Event):
    """A piece of the model's reasoning. Live only, never stored."""

    text: str
    kind: Literal["thinking_delta"] = "thinking_delta"


@frozen
class ModelRetry(_Event):
    """A request failed, and is made again in `delay` seconds. Drop this turn's deltas."""

    attempt: int
    reason: str
    delay: float
    kind: Literal["model_retry"] = "model_retry"


@frozen
class AssistantText(_Event):
    """The whole text of a response."""

    text: str
    kind: Literal["assistant_text"] = "assistant_text"


@frozen
class ThinkingText(_Event):
    """A whole block of reasoning."""

    text: str
    kind: Literal["thinking"] = "thinking"


@frozen
class ToolCallStart(_Event):
    """A tool is starting. A call that is refused or denied has only a `ToolCallEnd`.

    If a program made the call, `parent_call_id` is the call that runs that program.
    """

    call_id: str
    tool_name: str
    input: dict[str, Any]
    parent_call_id: str | None = field(default=None, kw_only=True)
    kind: Literal["tool_call_start"] = "tool_call_start"


@frozen
class ToolCallEnd(_Event):
    """A call has its result. `output` is the text that the model, or its program, sees.

    `exception` is what the tool raised. Its text may hold secrets, so it is live only, and is
    left out of the JSON and the repr.
    """

    call_id: str
    tool_name: str
    output: str
    is_error: bool
    exception: BaseException | None = field(default=None, repr=False, compare=False)
    parent_call_id: str | None = field(default=None, kw_only=True)
    kind: Literal["tool_call_end"] = "tool_call_end"


@frozen
class ApprovalRequested(_Event):
    """A call will not run until someone approves it."""

    call_id: str
    tool_name: str
    input: dict[str, Any]
    kind: Literal["approval_requested"] = "approval_requested"


@frozen
class UsageReport(_Event):
    """What one response used, and which model gave it."""

    usage: Usage
    model: str
    kind: Literal["usage"] = "usage"


@frozen
class OutputRetry(_Event):
    """The answer did not fit `output_type`, and goes back to the model with `reason`."""

    reason: str
    kind: Literal["output_retry"] = "output_retry"


@frozen
class CompactionReport(_Event):
    """`summary` replaced the older messages. The conversation took about `tokens` before."""

    summary: str
    tokens: int
    kind: Literal["compaction"] = "compaction"


@frozen
class SubagentStart(_Event):
    """A call starts or resumes a subagent, whose own events have the id `child_run_id`."""

    call_id: str
    child_run_id: str
    agent_id: str
    kind: Literal["subagent_start"] = "subagent_start"


@frozen
class SubagentEnd(_Event):
    """A subagent ended or paused."""

    call_id: str
    child_run_id: str
    agent_id: str
    status: Status
    kind: Literal["subagent_end"] = "subagent_end"


@frozen
class ErrorReport(_Event):
    """The run failed, or reached its quota. `RunEnd` follows."""

    error: RunError
    kind: Literal["error"] = "error"


@frozen
class RunEnd(_Event):
    """The last event of every handle."""

    status: Status
    error: RunError | None
    pending: list[PendingCall]
    turns: int
    usage: Usage
    kind: Literal["run_end"] = "run_end"


Event = (
    RunStart
    | TurnStart
    | AssistantDelta
    | ThinkingDelta
    | ModelRetry
    | AssistantText
    | ThinkingText
    | ToolCallStart
    | ToolCallEnd
    | ApprovalRequested
    | UsageReport
    | OutputRetry
    | CompactionReport
    | SubagentStart
    | SubagentEnd
    | ErrorReport
    | RunEnd
)
