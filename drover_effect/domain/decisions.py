"""Calls that wait for a person, and the answers that a person can give."""

from dataclasses import dataclass
from typing import Any, Literal

PendingKind = Literal["approval", "unknown_outcome"]


@dataclass(frozen=True, slots=True)
class PendingCall:
    """A call that needs a decision. `input` holds the arguments as the model gave them."""

    call_id: str
    kind: PendingKind
    tool_name: str
    input: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Approve:
    """Run the call, with the arguments that were shown."""


@dataclass(frozen=True, slots=True)
class Deny:
    """Do not run the call. The model is told `reason`."""

    reason: str = ""


Decision = Approve | Deny
