"""Whether a call may run: it repeats nothing in doubt, and is approved if it must be."""

import contextlib
import functools

from drover_effect.domain.decisions import Approve, Deny, PendingCall
from drover_effect.domain.records import CallEnded, CallHeld
from drover_effect.domain.validation import Invalid, log
from drover_effect.engine.deciding import decision_records
from drover_effect.engine.effects import Effects
from drover_effect.engine.guarding import guard
from drover_effect.engine.prepared import Prepared
from drover_effect.engine.run import OnApproval, Run
from drover_effect.engine.tool_results import bounded
from drover_effect.engine.user_code import call_user_code
from drover_effect.tools.introspection import is_async

_NO_APPROVER = "This call did not run: it needs approval, and there is nobody to give it."
_REPEAT = (
    "This call did not run: an earlier one with the same arguments may have taken effect. "
    "Find out whether it did, or tell the user."
)
_DONE = "This call did not run: a program has made it already, and it took effect. Its result: "


async def clear(run: Run, prepared: Prepared) -> bool:
    """Whether the call may start. If not, it has ended or waits for a decision."""
    state, call_id = prepared.state, prepared.call_id
    if state.started and not prepared.tool.idempotent:  # It was idempotent when it started.
        run.journal.add(CallHeld(call_id, "unknown_outcome"))
    elif state.phase == "waiting" or run.kit.on_approval:
        # Guards come first, so that whoever decides is shown the arguments that would run.
        asked = bool(run.hooks.guards) and await guard(run, prepared)
        is_new = may_go_on(run, prepared) and not (state.verdict or state.started)
        if is_new and (asked or await _needs_approval(run, prepared)) and not run.control.stop:
            can_ask = not state.parent and (run.journal.is_stored or run.kit.on_approval)
            held = CallHeld(call_id, "approval")
            run.journal.add(held if can_ask else CallEnded(call_id, _NO_APPROVER, True))
    if state.phase == "approval" and run.kit.on_approval:
        await _ask(run, prepared, run.kit.on_approval)
    return may_go_on(run, prepared)  # Doubt may have arisen meanwhile.


def may_go_on(run: Run, prepared: Prepared) -> bool:
    """Whether nothing holds the call back. Holds it if it is a repeat that nobody said to rerun."""
    state, call_id = prepared.state, prepared.call_id
    if run.control.stop or state.phase != "waiting":
        return False
    if state.verdict != "rerun" and (earlier := _repeats(run, prepared)):
        held = CallHeld(call_id, "unknown_outcome", earlier)
        run.journal.add(held if prepared.can_wait(run) else CallEnded(call_id, _REPEAT, True))
    elif run.state.effects and not state.parent:  # A program's own repeats go by its broker.
        done = Effects(run.state.effects.values()).take(prepared.tool, state.as_written)
        if done and done.result:
            run.journal.add(CallEnded(call_id, bounded(_DONE + done.result.content), True))
    return state.phase == "waiting"


def _repeats(run: Run, prepared: Prepared) -> str | None:
    """The id of an earlier call in doubt that is the same, as written or once validated."""
    if not (in_doubt := run.in_doubt()):
        return None
    tool, state = prepared.tool, prepared.state
    own = state.as_written.input, state.call.input, prepared.arguments
    for call_id, (earlier, *others) in in_doubt.items():
        if earlier.name == tool.name:
            if (forms := run.doubted.get(call_id)) is None:
                forms = run.doubted[call_id] = [call.input for call in (earlier, *others)]
                with contextlib.suppress(Invalid):
                    forms.append(tool.parameters.validate(earlier.arguments))
            if any(form in forms for form in own):
                return call_id
    return None


async def _needs_approval(run: Run, prepared: Prepared) -> bool:
    tool = prepared.tool
    if not callable(tool.needs_approval):
        return tool.needs_approval
    await run.journal.commit()
    arguments = prepared.arguments
    with contextlib.suppress(Invalid):  # A copy of its own, so that it cannot change what runs.
        arguments = tool.parameters.validate(prepared.state.call.arguments)
    check = tool.approval_check(arguments)
    outcome = await call_user_code(run, check, is_async(check), run.control.cut_by_any_stop())
    if outcome.error:
        log.error("needs_approval of %r raised, so it does", tool.name, exc_info=outcome.error)
    return outcome.value is not False


async def _ask(run: Run, prepared: Prepared, on_approval: OnApproval) -> None:
    await run.journal.commit()
    call = prepared.state.call
    pending = PendingCall(call.call_id, "approval", call.name, call.input, run.state.run_id)
    ask = functools.partial(on_approval, pending)
    # A sync function is most often a prompt in a terminal, and two of those must not overlap.
    async with contextlib.nullcontext() if is_async(ask) else run.kit.prompting:
        outcome = await call_user_code(run, ask, is_async(ask), run.control.cut_by_any_stop())
    decision = outcome.value
    if not isinstance(decision, Approve | Deny):
        if outcome.error or decision is not None:
            log.error("on_approval gave neither Approve() nor Deny()", exc_info=outcome.error)
        if run.journal.is_stored or not outcome.finished:
            return
        decision = Deny("No decision was given.")
    for record in decision_records(pending, decision, run.context.env):
        run.journal.add(record)
