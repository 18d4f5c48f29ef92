"""Calling the functions that a host's owner supplies, which may be sync or async."""

import inspect
from collections.abc import Callable
from typing import Any

from drover.facade.threads import Threads
from drover_effect import Blocking


async def call_hook(blocking: Blocking | None, function: Callable[..., Any], *given: Any) -> Any:
    """A sync one may wait on a database, so it runs off the loop: by default, in a thread."""
    if inspect.iscoroutinefunction(function):
        return await function(*given)
    value = await (blocking or Threads.of_this_loop()).run(lambda: function(*given))
    return await value if inspect.isawaitable(value) else value
