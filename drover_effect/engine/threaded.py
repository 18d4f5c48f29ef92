"""A sync tool's call, which nothing can stop once its thread has it."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from drover_effect.domain import limits
from drover_effect.tools.tool import Tool


class ThreadedCall:
    """Says whether it is still running, which it may be long after its timeout."""

    def __init__(self, tool: Tool[Any, Any], call: Callable[[], Any]) -> None:
        self.tool = tool
        self.is_running = False
        self._call = call

    def __call__(self) -> Any:
        self.is_running = True
        try:
            value = self._call()
            if isinstance(value, Iterator):  # Its work belongs here, and not on the event loop.
                return list(itertools.islice(value, limits.TOOL_RESULT_CHARS))
            return value
        finally:
            self.is_running = False

    def is_in_the_way_of(self, tool: Tool[Any, Any]) -> bool:
        return self.is_running and (self.tool.sequential or tool.sequential)
