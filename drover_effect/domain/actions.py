"""What people did to stored runs: the audit trail."""

from dataclasses import dataclass
from typing import Literal

from drover_effect.domain.frozen import frozen

ActionKind = Literal[
    "approve", "deny", "completed", "rerun", "failed", "pause", "abort", "resume", "accept_drift"
]


@frozen
class Action:
    """`detail` is the tool that a decision was about, or the drift that was accepted."""

    action: ActionKind
    by: str | None = None
    call_id: str | None = None
    detail: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredAction(Action):
    """An action, with its place in the trail. One on a subagent counts for the run at the top."""

    sequence: int
    time: float
    run_id: str
    agent_id: str


@frozen
class ActionPage:
    """Actions, newest first. Pass `cursor` to get the next page; it is `None` on the last."""

    actions: list[StoredAction]
    cursor: int | None
