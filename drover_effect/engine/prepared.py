"""A call that is ready to be cleared and executed."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from drover_effect.domain.errors import ResumeError
from drover_effect.engine.run import Run
from drover_effect.engine.state import CallState
from drover_effect.tools.context import RunContext
from drover_effect.tools.parameters import Arguments
from drover_effect.tools.tool import Tool


@dataclass(slots=True)
class Prepared:
    """A call with its tool and its validated arguments."""

    state: CallState
    tool: Tool[Any, Any]
    arguments: Arguments

    @property
    def call_id(self) -> str:
        return self.state.call.call_id

    def context(self, run: Run) -> RunContext:
        return dataclasses.replace(
            run.context, call_id=self.call_id, idempotency_key=self.state.key
        )

    def can_wait(self, run: Run) -> bool:
        """Whether the run can pause for a decision on it. A program cannot be paused."""
        return run.journal.is_stored and not self.state.parent

    def require_no_open_subagent(self, run: Run) -> None:
        """Ending the call would lose track of what its subagent did, or may have done."""
        if (child := run.state.children.get(self.call_id)) and not child.has_settled:
            raise ResumeError(
                f"A plugin kept subagent {child.agent_id!r} from going on. "
                "The run is still paused: resume it again, or cancel it."
            )
