"""Running Python programs on pydantic-monty, each in a process of its own."""

import asyncio
import importlib.util
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future

import anyio
from anyio.abc import TaskStatus

from drover.codemode.stubs import python_stubs
from drover.concurrency import bridge
from drover.concurrency.notifier import Notifier, in_trio
from drover_effect import (
    Broker,
    CodeLimits,
    CodeOutcome,
    Signature,
    ToolError,
    missing_extra,
)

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
            raise missing_extra("MontyExecutor", "codemode")

    def describe(self, signatures: Sequence[Signature]) -> str:
        return f"{_RULES}\n\n{python_stubs(signatures)}"

    async def run(self, code: str, broker: Broker, limits: CodeLimits) -> CodeOutcome:
        from drover.codemode.session import interpret

        if in_trio():  # Monty needs asyncio.
            relay = _Relay(broker)
            return await relay.answer(
                bridge.submit(interpret(code, broker.signatures, relay.ask, limits))
            )
        # In a task of its own, which is cancelled only once, so that it can end its process.
        program = asyncio.create_task(interpret(code, broker.signatures, broker.call, limits))
        try:
            return await asyncio.shield(program)
        finally:
            if program.cancel():
                with anyio.CancelScope(shield=True):
                    await asyncio.wait([program])


class _Relay:
    """Carries a program's calls from the bridge to the run's loop, in order."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._asked: deque[tuple[str, str, Future[str]]] = deque()
        self._news = Notifier()

    async def ask(self, name: str, arguments: str) -> str:
        answer = Future[str]()
        answer.set_running_or_notify_cancel()  # So that it can always be given its result.
        self._asked.append((name, arguments, answer))
        self._news.notify()
        return await asyncio.wrap_future(answer)

    async def answer(self, program: Future[CodeOutcome]) -> CodeOutcome:
        try:
            await self._answer_until(program)
        finally:
            program.cancel()
        return program.result()

    async def _answer_until(self, program: Future[CodeOutcome]) -> None:
        program.add_done_callback(lambda _: self._news.notify())
        async with anyio.create_task_group() as calls:
            while self._asked or not program.done():
                await self._news.wait(lambda: bool(self._asked) or program.done())
                if self._asked:
                    await calls.start(self._answer_one, *self._asked.popleft())
            calls.cancel_scope.cancel()

    async def _answer_one(
        self, name: str, arguments: str, answer: Future[str], *, task_status: TaskStatus[None]
    ) -> None:
        task_status.started()
        try:
            answer.set_result(await self._broker.call(name, arguments))
        except ToolError as error:
            answer.set_exception(error)
