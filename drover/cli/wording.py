"""How calls, results and totals read, the same in a live run and in a stored one."""

import textwrap
from typing import Any

from drover.cli.terminal import json_text
from drover_effect import PendingCall, RunError, RunStatus, ToolCallEnd, ToolCallStart, Usage

Line = list[str | tuple[str, str]]

_BRIEF_CHARS = 200
_STYLES: dict[RunStatus, str] = {
    "queued": "cyan",
    "running": "cyan",
    "success": "green",
    "paused": "yellow",
    "cancelled": "magenta",
    "quota": "red",
    "error": "red",
}


def status(name: RunStatus, width: int = 0) -> tuple[str, str]:
    return name.ljust(width), _STYLES[name]


def totals(turns: int, usage: Usage) -> str:
    cost = "" if usage.cost_usd is None else f", ${usage.cost_usd:,.4f}"
    return f"{turns:,} turn{'' if turns == 1 else 's'}, {usage.total_tokens:,} tokens{cost}"


def call(name: str, input: dict[str, Any], *, whole: bool = False) -> Line:
    arguments = json_text(input)
    return [(f"→ {brief(name)} ", "cyan"), (arguments if whole else brief(arguments), "dim")]


def outcome(name: str, output: str, is_error: bool, *, whole: bool = False) -> Line:
    text = output.replace("\n", "\n    ") if whole else brief(output)
    mark = (f"✗ {brief(name)} ", "red") if is_error else (f"← {brief(name)} ", "green")
    return [mark, (text, "dim")]


def step(event: ToolCallStart | ToolCallEnd, *, whole: bool = False) -> Line:
    if event.kind == "tool_call_start":
        return call(event.tool_name, event.input, whole=whole)
    return outcome(event.tool_name, event.output, event.is_error, whole=whole)


def pending(waiting: PendingCall) -> Line:
    """With every argument in full, since a decision covers just what was shown."""
    why = "needs approval" if waiting.kind == "approval" else "may or may not have taken effect"
    arguments = "".join(
        f"\n{json_text(name)[1:-1]}: {json_text(value)}" for name, value in waiting.input.items()
    )
    return [
        (f"? {brief(waiting.tool_name)} {why} ", "bold yellow"),
        (waiting.call_id, "dim"),
        textwrap.indent(arguments, "    "),
    ]


def failure(error: RunError) -> Line:
    message = error.message.replace("accept_drift=True", "--accept-drift")
    return [(f"{error.tag}: ", "red"), message]


def answer(output: Any) -> str:
    return output if isinstance(output, str) else json_text(output)


def brief(text: str) -> str:
    """One short line."""
    return " ".join(text[:_BRIEF_CHARS].split()) + ("…" if len(text) > _BRIEF_CHARS else "")
