"""A call that is ready to be cleared and executed."""

import dataclasses
from dataclasses import dataclass
from typing import Any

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
