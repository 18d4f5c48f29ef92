"""The calls that subagents and programs made, which are in no message of the run at the top."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from drover.api.shapes import RunView
from drover.cli.stored import Runs, events_of
from drover_effect import StoredRun, SubagentStart, ToolCallEnd, ToolCallStart


@dataclass(frozen=True, slots=True)
class InnerStep:
    """`depth` is 1 directly beneath a call of the top run. A program's has no `subagent`."""

    depth: int
    subagent: str | None
    event: ToolCallStart | ToolCallEnd


class InnerCalls:
    """A subagent's run is read only when its calls are asked for."""

    def __init__(self, runs: Runs, run: StoredRun | RunView, subagent: str | None = None) -> None:
        self._runs, self._subagent = runs, subagent
        self._events: dict[str | None, list[ToolCallStart | ToolCallEnd]] = defaultdict(list)
        self._children: dict[str, SubagentStart] = {}
        for event in events_of(runs, run):
            if isinstance(event, ToolCallStart | ToolCallEnd):
                self._events[event.parent_call_id].append(event)
            elif isinstance(event, SubagentStart):
                self._children[event.call_id] = event

    def beneath(self, call_id: str | None, depth: int = 1) -> Iterator[InnerStep]:
        if call_id in self._children:
            start = self._children[call_id]
            child = InnerCalls(self._runs, self._runs.get_run(start.child_run_id), start.agent_id)
            yield from child.beneath(None, depth)
        begun = set()  # A call starts again each time that its subagent is resumed.
        for event in self._events[call_id]:
            yield InnerStep(depth, self._subagent, event)
            if event.call_id not in begun:
                begun.add(event.call_id)
                yield from self.beneath(event.call_id, depth + 1)
