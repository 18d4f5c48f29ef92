"""The bodies of the HTTP API. A request with a field that is not here is refused."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, StrictBool, with_config

from drover_effect import (
    Approve,
    Completed,
    Decision,
    Deny,
    Failed,
    Media,
    Message,
    PendingCall,
    Rerun,
    Ruling,
    RunError,
    RunStatus,
    Usage,
    limits,
)

_closed = with_config(ConfigDict(extra="forbid"))
_Name = Annotated[str | None, Field(min_length=1, max_length=100)]


@_closed
@dataclass(frozen=True, slots=True)
class SubmitRequest:
    """Work for an agent. `input` is JSON that fits its `input_type`."""

    agent: str
    input: Any
    attachments: Annotated[tuple[Media, ...], Field(max_length=limits.MEDIA_ITEMS)] = ()


@_closed
@dataclass(frozen=True, slots=True)
class Verdict:
    """A decision. `reason` goes with `deny` and `failed`, and `value` with `completed`."""

    verdict: Literal["approve", "deny", "completed", "rerun", "failed"]
    reason: str = ""
    value: Any = None

    @classmethod
    def of(cls, decision: Decision) -> "Verdict":
        match decision:
            case Approve():
                return cls("approve")
            case Deny(reason):
                return cls("deny", reason)
            case Completed(value):
                return cls("completed", value=value)
            case Rerun():
                return cls("rerun")
            case Failed(reason):
                return cls("failed", reason)

    def decision(self) -> Decision:
        match self.verdict:
            case "approve":
                return Approve()
            case "deny":
                return Deny(self.reason)
            case "completed":
                return Completed(self.value)
            case "rerun":
                return Rerun()
            case "failed":
                return Failed(self.reason)


@_closed
@dataclass(frozen=True, slots=True)
class ResumeRequest:
    """`decisions` are by `call_id`. The record names the caller, and `on_behalf_of` beside them."""

    decisions: dict[str, Verdict] = field(default_factory=dict)
    accept_drift: StrictBool = False
    on_behalf_of: _Name = None


@_closed
@dataclass(frozen=True, slots=True)
class DecideRequest:
    """`decisions` are by `call_id`. The record names the caller, and `on_behalf_of` beside them."""

    decisions: Annotated[dict[str, Verdict], Field(min_length=1)]
    on_behalf_of: _Name = None


@_closed
@dataclass(frozen=True, slots=True)
class SafetyStop:
    """Why no run may be worked on. Null lifts the stop."""

    reason: Annotated[str | None, Field(min_length=1, max_length=1000)]


@dataclass(frozen=True, slots=True)
class RunListing:
    """A run in brief. Times are seconds since the epoch, and `updated_at` is of the status."""

    run_id: str
    conversation_id: str
    agent_id: str
    status: RunStatus
    created_at: float
    updated_at: float
    parent_run_id: str | None
    tenant: str | None
    principal: str | None


@dataclass(frozen=True, slots=True)
class RunProgress(RunListing):
    """A run, and how far it has got. In an overview, `input` is only the first 200 characters.

    A host carries on a run that `is_hosted`, and its caller any other. A paused run has an
    `error` if it cannot go on as things are, as after drift.
    """

    is_hosted: bool
    input: str
    error: RunError | None
    pending: list[PendingCall]
    turns: int
    usage: Usage


@dataclass(frozen=True, slots=True)
class RunView(RunProgress):
    """A run in full.

    `cursor` is the id of its last stored event, or 0. `messages` is null unless asked for.
    """

    output: Any
    final_text: str
    decisions: list[Ruling]
    accepted_drift: list[str]
    cursor: int
    messages: list[Message] | None


@dataclass(frozen=True, slots=True)
class Resumed:
    """The run is queued again. Its new events are those after `cursor`."""

    run_id: str
    cursor: int


@dataclass(frozen=True, slots=True)
class RunList:
    """Runs, newest first. Pass `cursor` to get the next page; it is null on the last."""

    runs: list[RunListing]
    cursor: int | None


@dataclass(frozen=True, slots=True)
class Overview:
    """Like `RunList`. A page of long runs may be short, so go by `cursor`."""

    runs: list[RunProgress]
    cursor: int | None


@dataclass(frozen=True, slots=True)
class Decided:
    """The decisions are recorded. Unless `requeued`, they wait for the run's caller to resume."""

    run_id: str
    requeued: bool


@dataclass(frozen=True, slots=True)
class Identity:
    """Who the host takes the caller to be."""

    tenant: str | None
    principal: str
    role: Literal["user", "operator", "admin"]
