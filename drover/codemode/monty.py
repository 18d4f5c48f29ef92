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
        relay = _Relay(broker)
        program = bridge.submit(relay.interpret(code, limits))
        try:
            await relay.answer_until(program)
        finally:
            program.cancel()
        return program.result()


class _Relay:
    """Carries a program's calls from the bridge to the run's loop, in order."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._asked: deque[tuple[str, str, Future[str]]] = deque()
        self._waits: list[asyncio.Future[str]] = []
        self._news = Notifier()
        self._is_over = False

    async def interpret(self, code: str, limits: CodeLimits) -> CodeOutcome:
        from drover.codemode.session import interpret

        try:
            return await interpret(code, self._broker.signatures, self._ask, limits)
        finally:
            self._is_over = True
            for wait in self._waits:  # Monty leaves their tasks running.
                wait.cancel()

    async def _ask(self, name: str, arguments: str) -> str:
        if self._is_over:
            raise asyncio.CancelledError
        answer = Future[str]()
        answer.set_running_or_notify_cancel()  # So that it can always be given its result.
        self._waits.append(wait := asyncio.wrap_future(answer))
        self._asked.append((name, arguments, answer))
        self._news.notify()
        return await wait

    async def answer_until(self, program: Future[CodeOutcome]) -> None:
        program.add_done_callback(lambda _: self._news.notify())
        async with anyio.create_task_group() as calls:
            while self._asked or not program.done():
                await self._news.wait(lambda: bool(self._asked) or program.done())
                if self._asked:
                    await calls.start(self._answer, *self._asked.popleft())
            calls.cancel_scope.cancel()

    async def _answer(
        self, name: str, arguments: str, answer: Future[str], *, task_status: TaskStatus[None]
    ) -> None:
        task_status.started()
        try:
            answer.set_result(await self._broker.call(name, arguments))
        except ToolError as error:
            answer.set_exception(RuntimeError(f"{name}: {error}"))
