"""The `Blocking` port, where there are no threads."""

import contextlib
import contextvars
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class Inline:
    """Nothing else in the isolate moves until the function returns."""

    busy = False

    def reserve(self) -> contextlib.AbstractAsyncContextManager[object]:
        return contextlib.nullcontext()

    async def run(self, function: Callable[[], T]) -> T:
        return contextvars.copy_context().run(function)
