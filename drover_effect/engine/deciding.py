"""Turning a person's decision into records."""

from drover_effect.domain.decisions import (
    Approve,
    Completed,
    Decision,
    Deny,
    Failed,
    PendingCall,
    Rerun,
)
from drover_effect.domain.errors import ResumeError
from drover_effect.domain.records import CallDecided, CallEnded, Record
from drover_effect.engine.tool_results import bounded, result_text

_ANSWERS = {
    "approval": "Approve() or Deny()",
    "unknown_outcome": "Completed(), Rerun() or Failed()",
}


def decision_records(call: PendingCall, decision: Decision, by: str | None = None) -> list[Record]:
    """Raises `ResumeError` if the decision does not fit the call."""
    call_id = call.call_id
    match call.kind, decision:
        case "approval", Approve():
            return [CallDecided(call_id, "approve", by)]
        case "approval", Deny(reason):
            told = bounded(f"This call was denied, and did not run. {reason}".rstrip())
            return [CallDecided(call_id, "deny", by), CallEnded(call_id, told, is_error=True)]
        case "unknown_outcome", Completed(value):
            told = bounded(result_text(value))
            return [CallDecided(call_id, "completed", by), CallEnded(call_id, told)]
        case "unknown_outcome", Rerun():
            return [CallDecided(call_id, "rerun", by)]
        case "unknown_outcome", Failed(reason):
            told = bounded(f"This call failed, and had no effect. {reason}".rstrip())
            return [CallDecided(call_id, "failed", by), CallEnded(call_id, told, is_error=True)]
    raise ResumeError(
        f"Call {call_id!r} waits on an {call.kind.replace('_', ' ')}, so it takes "
        f"{_ANSWERS[call.kind]}, not {decision!r:.80}."
    )
