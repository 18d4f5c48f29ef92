"""Calls that wait for a person, and the answers that a person can give."""

from dataclasses import dataclass
from typing import Any, Literal

PendingKind = Literal["approval", "unknown_outcome"]


@dataclass(frozen=True, slots=True)
class PendingCall:
    """A call that needs a decision. `input` holds its arguments, before validation.

    `run_id` is the run that made it, which may be a subagent.
    """

    call_id: str
    kind: PendingKind
    tool_name: str
    input: dict[str, Any]
    run_id: str


@dataclass(frozen=True, slots=True)
class Approve:
    """Run the call, with the arguments that were shown."""


@dataclass(frozen=True, slots=True)
class Deny:
    """Do not run the call. The model is told `reason`."""

    reason: str = ""


@dataclass(frozen=True, slots=True)
class Completed:
    """A call with an unknown outcome did take effect. The model gets `value` as its result."""

    value: Any


@dataclass(frozen=True, slots=True)
class Rerun:
    """Run a call with an unknown outcome again, with the same idempotency key."""


@dataclass(frozen=True, slots=True)
class Failed:
    """A call with an unknown outcome did not take effect. The model is told `reason`."""

    reason: str = ""


Decision = Approve | Deny | Completed | Rerun | Failed
