"""Calls that wait for a person, and the answers that a person can give."""

from typing import Any, Literal

from drover_effect.domain.frozen import frozen

PendingKind = Literal["approval", "unknown_outcome"]


@frozen
class PendingCall:
    """A call that needs a decision. `input` holds its arguments, before validation.

    `run_id` is the run that made it, which may be a subagent.
    """

    call_id: str
    kind: PendingKind
    tool_name: str
    input: dict[str, Any]
    run_id: str


@frozen
class Approve:
    """Run the call, with the arguments that were shown."""


@frozen
class Deny:
    """Do not run the call. The model is told `reason`."""

    reason: str = ""


@frozen
class Completed:
    """A call with an unknown outcome did take effect. The model gets `value` as its result."""

    value: Any


@frozen
class Rerun:
    """Run a call with an unknown outcome again, with the same idempotency key."""


@frozen
class Failed:
    """A call with an unknown outcome did not take effect. The model is told `reason`."""

    reason: str = ""


Decision = Approve | Deny | Completed | Rerun | Failed
