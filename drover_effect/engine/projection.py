"""Events as a projection of records, the same live and from storage."""

from typing import Any

from drover_effect.domain import events as e
from drover_effect.domain import records as r
from drover_effect.domain.results import RunResult
from drover_effect.engine.state import RunState


def project(record: r.Record, state: RunState) -> list[e.Event]:
    """The events for `record`, given the state just before it."""
    at: dict[str, Any] = {"run_id": state.run_id, "time": record.time}
    match record:
        case r.TurnStarted():
            return [e.TurnStart(state.turns + 1, **at)]
        case r.ModelResponded(message):
            events: list[e.Event] = [
                e.ThinkingText(part.text, **at)
                for part in message.parts
                if part.kind == "thinking" and part.text
            ]
            if text := message.text:
                events.append(e.AssistantText(text, **at))
            return [*events, e.UsageReport(record.usage, message.model, **at)]
        case r.CallStarted(call_id):
            made = state.call(call_id)
            at["parent_call_id"] = made.parent
            return [e.ToolCallStart(call_id, made.call.name, made.call.input, **at)]
        case r.CallEnded(call_id, content, is_error):
            made = state.call(call_id)
            at["parent_call_id"] = made.parent
            return [e.ToolCallEnd(call_id, made.call.name, content, is_error, **at)]
        case r.CallHeld(call_id, "approval"):
            call = state.calls[call_id].call
            return [e.ApprovalRequested(call_id, call.name, call.input, **at)]
        case r.ModelRetried(attempt, reason, delay):
            return [e.ModelRetry(attempt, reason, delay, **at)]
        case r.SubagentStarted(call_id, run_id, agent_id):
            return [e.SubagentStart(call_id, run_id, agent_id, **at)]
        case r.SubagentEnded(call_id, status):
            child = state.children[call_id]
            return [e.SubagentEnd(call_id, child.run_id, child.agent_id, status, **at)]
        case r.Compacted(summary, _, tokens, usage, model):
            events = [e.UsageReport(usage, model, **at)] if model else []
            return [*events, e.CompactionReport(summary, tokens, **at)] if summary else events
        case r.OutputRejected(reason):
            return [e.OutputRetry(reason, **at)]
        case r.RunStarted():
            return [e.RunStart(record.agent_id, False, **at)]
        case r.RunResumed() if state.start:
            return [e.RunStart(state.start.agent_id, True, **at)]
        case _:
            return []


def closing_events(result: RunResult[Any], time: float) -> list[e.Event]:
    """The events of an ending. They come from the result, since not every ending is recorded."""
    at: dict[str, Any] = {"run_id": result.run_id, "time": time}
    end = e.RunEnd(result.status, result.error, result.pending, result.turns, result.usage, **at)
    if result.error and result.status != "cancelled":
        return [e.ErrorReport(result.error, **at), end]
    return [end]
