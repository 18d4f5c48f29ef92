"""The duties of the storage ports, as cases to run on any adapter.

Each case is an async function that takes the ports of a new, empty storage, and raises
`AssertionError` if a duty is not met. They run on asyncio or trio, under any test runner:

```python
@pytest.mark.parametrize("case", conformance.CASES, ids=lambda case: case.__name__)
def test_conformance(case):
    anyio.run(case, MyStorage().ports)
```
"""

import inspect
from collections.abc import Callable, Coroutine
from types import ModuleType
from typing import Any

from drover.testing.conformance import (
    actions,
    admission,
    claims,
    deployment,
    ledger,
    scheduling,
    states,
    store,
    subagents,
    wake,
)
from drover_effect import StoragePorts

__all__ = ["CASES", "STATE_CASES", "Case"]

Case = Callable[[StoragePorts], Coroutine[Any, Any, None]]


def _cases_in(*modules: ModuleType) -> tuple[Case, ...]:
    return tuple(
        case
        for module in modules
        for name, case in vars(module).items()
        if inspect.iscoroutinefunction(case)
        and case.__module__ == module.__name__
        and name[0] != "_"
    )


STATE_CASES = _cases_in(states)
"""Those of `CASES` that concern `State`."""

CASES = (
    *_cases_in(store, ledger, claims, admission, scheduling, deployment, subagents, actions, wake),
    *STATE_CASES,
)
