"""Turning a person's decision into records."""

from collections.abc import Mapping, Sequence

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
from drover_effect.domain.media import Media
from drover_effect.domain.records import CallDecided, CallEnded, Record, Verdict
from drover_effect.engine.tool_results import bounded, rendered, without_secrets

_ANSWERS = {
    "approval": "Approve() or Deny()",
    "unknown_outcome": "Completed(), Rerun() or Failed()",
}


def decision_records(
    call: PendingCall,
    decision: Decision,
    env: Mapping[str, str],
    by: str | None = None,
    account: Sequence[str] = (),
) -> list[Record]:
    """Raises `ResumeError` if the decision does not fit the call.

    `account` is what its program did, which no decision undoes.
    """
    call_id, name = call.call_id, call.tool_name

    def ended(verdict: Verdict, told: str, media: tuple[Media, ...] = ()) -> list[Record]:
        end = CallEnded(
            call_id, bounded(without_secrets(told, env)), verdict != "completed", media=media
        )
        return [CallDecided(call_id, name, verdict, by), end]

    match call.kind, decision:
        case "approval", Approve():
            return [CallDecided(call_id, name, "approve", by)]
        case "approval", Deny(reason):
            return ended("deny", f"This call was denied, and did not run. {reason}".rstrip())
        case "unknown_outcome", Completed(value):
            return ended("completed", *rendered(value))
        case "unknown_outcome", Rerun():
            return [CallDecided(call_id, name, "rerun", by)]
        case "unknown_outcome", Failed(reason) if account:
            return ended("failed", "\n".join([f"The program failed. {reason}".rstrip(), *account]))
        case "unknown_outcome", Failed(reason):
            return ended("failed", f"This call failed, and had no effect. {reason}".rstrip())
    raise ResumeError(
        f"Call {call_id!r} waits on an {call.kind.replace('_', ' ')}, so it takes "
        f"{_ANSWERS[call.kind]}, not {decision!r:.80}."
    )
