"""How an attempt ends."""

import contextlib
import logging
from typing import Any

from drover_effect.domain.errors import DroverError, RunError
from drover_effect.domain.quota import Quota
from drover_effect.domain.records import CallEnded, Record, RunEnded
from drover_effect.domain.results import RunResult
from drover_effect.domain.text import well_formed
from drover_effect.domain.validation import log
from drover_effect.engine.control import Stop
from drover_effect.engine.quota import over_quota
from drover_effect.engine.state import CallState, RunState

MAY_HAVE_RUN = "It may have taken effect. Do not repeat it; find out, or tell the user."


def stopped(stop: Stop, quota: Quota) -> RunEnded:
    """The ending for a stop."""
    match stop:
        case "pause" | "abandon":
            return RunEnded("paused")
        case "overtime":
            return over_quota("max_seconds", quota.max_seconds)
        case "abort":
            return aborted()


def aborted() -> RunEnded:
    message = "The run was aborted, and cannot be resumed. To resume one, pause it, with storage."
    return RunEnded("cancelled", RunError("CancelledError", message))


def failed(error: BaseException) -> RunEnded:
    """The ending for an exception. Only drover's own have text that is safe to keep."""
    if isinstance(error, DroverError):
        return RunEnded("error", RunError(error.tag, well_formed(str(error))))
    message = f"Unexpected {type(error).__name__}. The 'drover' logger has the traceback."
    return RunEnded("error", RunError("InternalError", message))


def logged(result: RunResult[Any], fault: BaseException | None) -> RunResult[Any]:
    """Log a failed run once, with the exception that its error leaves out, so that it is seen."""
    if result.error and result.status != "cancelled":
        level = logging.ERROR if result.status == "error" else logging.WARNING
        cause = fault.__cause__ if isinstance(fault, DroverError) else fault
        with contextlib.suppress(Exception):  # A broken handler must not strand the readers.
            log.log(level, "Run %r failed: %s", result.run_id, result.error, exc_info=cause)
    return result


def unstarted(run_id: str, error: BaseException) -> RunResult[Any]:
    """The result of a run that failed before its first step."""
    return logged(RunState(run_id).result(failed(error)), error)


def cut_off(run_id: str) -> RunResult[Any]:
    """The result of a run whose task was taken from it."""
    return RunState(run_id).result(aborted())


def closing_records(state: RunState, end: RunEnded) -> list[Record]:
    """`end` and, unless the run can go on, an answer to each open call: providers demand one."""
    inner = [unanswered(call) for call in state.inner.values()]  # No program is ever resumed.
    if end.status == "paused":
        return [*inner, end]
    left = [call for call in state.calls.values() if not call.result]
    return [*inner, *(unanswered(call, call.call.call_id in state.children) for call in left), end]


def unanswered(state: CallState, is_subagent: bool = False) -> CallEnded:
    """The result of a call that is cut short by the end of its run, or of its program."""
    call_id, owner = state.call.call_id, "program" if state.parent else "run"
    if not (state.started or state.was_started):
        return CallEnded(call_id, f"This call did not run: the {owner} ended first.", True)
    if state.started and state.started.idempotent and not is_subagent:
        return CallEnded(call_id, f"The {owner} ended before this call did.", True)
    return CallEnded(call_id, f"The {owner} ended before this call did. {MAY_HAVE_RUN}", True, True)
