"""The records of a conversation's log. A run's state and its events both derive from these.

Their fields are the stored format: a change here needs a new format version.
"""

import time
from dataclasses import field
from typing import Any, Literal

from drover_effect.domain.decisions import PendingCall, PendingKind
from drover_effect.domain.errors import RunError
from drover_effect.domain.frozen import frozen
from drover_effect.domain.media import Media
from drover_effect.domain.messages import AssistantMessage, Message, StopReason, ToolCall
from drover_effect.domain.results import Status
from drover_effect.domain.usage import Usage

Verdict = Literal["approve", "deny", "completed", "rerun", "failed"]


@frozen
class Setup:
    """What a run depends on and a resume must find unchanged.

    `spec` has a digest for each part of the spec, and `env` and `plugins` only the names.
    """

    spec: dict[str, str]
    cwd: str
    env: list[str]
    sandbox: str
    plugins: list[str]


@frozen
class _Record:
    time: float = field(default_factory=time.time, kw_only=True)


@frozen
class RunStarted(_Record):
    run_id: str
    agent_id: str
    input: str
    system_prompt: str
    history: list[Message]
    meta: dict[str, Any]
    setup: Setup
    media: tuple[Media, ...] = ()
    kind: Literal["run_started"] = "run_started"


@frozen
class ResumeAsked(_Record):
    """Someone has put a paused run back in a scheduler's queue.

    `restored_in` is the run's at that time, so that a later restore is not accepted with it.
    """

    by: str | None
    accept_drift: bool
    restored_in: int
    kind: Literal["resume_asked"] = "resume_asked"


@frozen
class RunResumed(_Record):
    """After accepted drift, `setup` is the new one, and `system_prompt` too if it changed."""

    drift: list[str]
    setup: Setup | None = None
    system_prompt: str | None = None
    kind: Literal["run_resumed"] = "run_resumed"


@frozen
class TurnStarted(_Record):
    kind: Literal["turn_started"] = "turn_started"


@frozen
class ModelRetried(_Record):
    attempt: int
    reason: str
    delay: float
    kind: Literal["model_retried"] = "model_retried"


@frozen
class ModelResponded(_Record):
    message: AssistantMessage
    stop: StopReason
    usage: Usage
    kind: Literal["model_responded"] = "model_responded"


@frozen
class OutputRejected(_Record):
    """`reason` is the message that the model gets."""

    reason: str
    kind: Literal["output_rejected"] = "output_rejected"


@frozen
class Compacted(_Record):
    """`summary` replaces all but the last `kept` messages. It is `None` if none was to be had."""

    summary: str | None
    kept: int
    tokens: int
    usage: Usage
    model: str
    kind: Literal["compacted"] = "compacted"


@frozen
class CallOpened(_Record):
    """The program of the call `parent_call_id` makes a call. `arguments` is JSON text."""

    call_id: str
    parent_call_id: str
    name: str
    arguments: str
    kind: Literal["call_opened"] = "call_opened"


@frozen
class CallReused(_Record):
    """That program repeats a call of one that failed, and gets its result instead."""

    call_id: str
    parent_call_id: str
    kind: Literal["call_reused"] = "call_reused"


@frozen
class CallChanged(_Record):
    """A plugin replaced the arguments. `arguments` is JSON text."""

    call_id: str
    arguments: str
    kind: Literal["call_changed"] = "call_changed"


@frozen
class CallHeld(_Record):
    """The call waits for a decision. `repeats` names an earlier call whose effect is in doubt."""

    call_id: str
    reason: PendingKind
    repeats: str | None = None
    kind: Literal["call_held"] = "call_held"


@frozen
class CallDecided(_Record):
    call_id: str
    tool_name: str
    verdict: Verdict
    by: str | None = None
    kind: Literal["call_decided"] = "call_decided"


@frozen
class CallStarted(_Record):
    call_id: str
    idempotent: bool
    kind: Literal["call_started"] = "call_started"


@frozen
class CallEnded(_Record):
    """`in_doubt` marks a failure that may have taken effect, and so must not be repeated."""

    call_id: str
    content: str
    is_error: bool = False
    in_doubt: bool = False
    media: tuple[Media, ...] = ()
    kind: Literal["call_ended"] = "call_ended"


@frozen
class SubagentStarted(_Record):
    """The call starts a run of its own, or carries it on."""

    call_id: str
    run_id: str
    agent_id: str
    kind: Literal["subagent_started"] = "subagent_started"


@frozen
class SubagentEnded(_Record):
    """That run ended or paused. `turns` and `usage` are its whole, subagents included."""

    call_id: str
    status: Status
    pending: list[PendingCall]
    turns: int
    usage: Usage
    in_doubt: dict[str, list[ToolCall]]  # Once it has settled, so that no other repeats these.
    kind: Literal["subagent_ended"] = "subagent_ended"


@frozen
class RunEnded(_Record):
    """The end of an attempt, and of the run unless it paused. `output` is a typed one's JSON.

    With `goes_on`, a scheduler carries the run on by itself, so its readers see no ending.
    `usage` is that of responses which a plugin threw away, and no other record counts.
    """

    status: Status
    error: RunError | None = None
    output: str | None = None
    goes_on: bool = False
    usage: Usage | None = None
    kind: Literal["run_ended"] = "run_ended"


Record = (
    RunStarted
    | ResumeAsked
    | RunResumed
    | TurnStarted
    | ModelRetried
    | ModelResponded
    | OutputRejected
    | Compacted
    | CallOpened
    | CallReused
    | CallChanged
    | CallHeld
    | CallDecided
    | CallStarted
    | CallEnded
    | SubagentStarted
    | SubagentEnded
    | RunEnded
)
