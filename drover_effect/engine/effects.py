"""What failed programs have done: knowing such a call again, and telling the model of them."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Any

from drover_effect.domain.messages import ToolCall
from drover_effect.domain.text import printable
from drover_effect.domain.validation import Invalid
from drover_effect.engine.state import CallState, RunState
from drover_effect.tools.tool import Tool

_MOST_LISTED = 50
_TOOK_EFFECT = (
    "These calls took effect. If a program makes one again with the same arguments, it gets the "
    "same result, and nothing happens twice:"
)
_IN_DOUBT = "These calls may have taken effect. Do not repeat them; find out, or tell the user:"


class Effects:
    """Calls that took effect. Each is validated at most once, however often it is compared."""

    def __init__(self, calls: Iterable[CallState]) -> None:
        self._calls: dict[str, list[CallState]] = {}
        self._forms: dict[str, list[Any]] = {}
        for state in calls:
            self._calls.setdefault(state.call.name, []).append(state)

    def take(self, tool: Tool[Any, Any], call: ToolCall) -> CallState | None:
        """Remove the first that is the same call, as written or once validated."""
        if not (calls := self._calls.get(tool.name)):
            return None
        if (forms := self._forms.get(tool.name)) is None:
            forms = [form for state in calls for form in _forms(tool, state.as_written)]
            self._forms[tool.name] = forms
        for form in _forms(tool, call):
            with contextlib.suppress(ValueError):
                place = forms.index(form) // 2
                del forms[2 * place : 2 * place + 2]
                return calls.pop(place)
        return None


def _forms(tool: Tool[Any, Any], call: ToolCall) -> tuple[Any, Any]:
    try:
        return call.input, tool.parameters.validate(call.arguments)
    except Invalid:
        return call.input, call.input


def account(state: RunState, call_id: str) -> list[str]:
    """What the program of an open call did before it failed. Nothing for any other call."""
    has_effects = any(made.parent == call_id for made in state.effects.values())
    return [*(took_effect(state) if has_effects else ()), *in_doubt(state.calls[call_id].doubts)]


def took_effect(state: RunState) -> list[str]:
    return listed(_TOOK_EFFECT, [made.as_written for made in state.effects.values()])


def in_doubt(calls: Sequence[ToolCall]) -> list[str]:
    return listed(_IN_DOUBT, calls)


def listed(heading: str, calls: Sequence[ToolCall]) -> list[str]:
    """Lines for the model, or none if there are no calls."""
    lines = [f"- {call.name} {printable(call.arguments, 200)}" for call in calls[:_MOST_LISTED]]
    if len(calls) > _MOST_LISTED:
        lines.append(f"- and {len(calls) - _MOST_LISTED} more")
    return [heading, *lines] if calls else []
