"""Running Python programs on pydantic-monty, each in a process of its own."""

import asyncio
import importlib.util
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future

import anyio

from drover.codemode.stubs import python_stubs
from drover.concurrency import bridge
from drover.concurrency.notifier import Notifier
from drover_effect import Broker, CodeLimits, CodeOutcome, ConfigError, Signature, ToolError

_RULES = """\
Write Python. `await` each function, at the top level or in an `async def`; use \
`await asyncio.gather(...)`, with no keywords, to make calls at once. Arguments and results are \
JSON values, so objects are dicts: `order["id"]`. A call that fails raises RuntimeError. The last \
expression is the program's value.
This is a subset of Python, with no `yield`, `del` or method decorators, and no files, environment \
or network. You can import asyncio, collections, dataclasses, datetime, functools, itertools, \
json, math, random and re. These are defined already:"""


class MontyExecutor:
    """Runs a subset of Python with no files, environment or network. Its extra is `codemode`."""

    language = "Python"

    def __init__(self) -> None:
        if importlib.util.find_spec("pydantic_monty") is None:
            raise ConfigError("MontyExecutor needs an extra: pip install 'drover-agents[codemode]'")

    def describe(self, signatures: Sequence[Signature]) -> str:
        return f"{_RULES}\n\n{python_stubs(signatures)}"

    async def run(self, code: str, broker: Broker, limits: CodeLimits) -> CodeOutcome:
        """Monty needs asyncio, so it lives on the bridge, and its calls come back to this loop."""
        from drover.codemode.session import interpret

        asked: deque[tuple[str, str, Future[str]]] = deque()
        news = Notifier()

        async def ask(name: str, arguments: str) -> str:
            answer = Future[str]()
            answer.set_running_or_notify_cancel()  # So that it can always be given its result.
            asked.append((name, arguments, answer))
            news.notify()
            return await asyncio.wrap_future(answer)

        async def reply(name: str, arguments: str, answer: Future[str]) -> None:
            try:
                answer.set_result(await broker.call(name, arguments))
            except ToolError as error:
                answer.set_exception(RuntimeError(f"{name}: {error}"))

        program = bridge.submit(interpret(code, broker.signatures, ask, limits))
        program.add_done_callback(lambda _: news.notify())
        try:
            async with anyio.create_task_group() as calls:
                while not program.done():
                    await news.wait(lambda: bool(asked) or program.done())
                    while asked:
                        calls.start_soon(reply, *asked.popleft())
                calls.cancel_scope.cancel()
        finally:
            program.cancel()
        return program.result()
