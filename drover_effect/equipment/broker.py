"""The broker of one pass. It takes a program's calls through the engine's own three stages."""

import math
from dataclasses import dataclass, field

import anyio

from drover_effect.domain import limits
from drover_effect.domain.errors import ToolError
from drover_effect.domain.messages import ToolCall
from drover_effect.domain.names import mint
from drover_effect.domain.records import CallOpened, CallReused
from drover_effect.domain.text import printable, well_formed_json
from drover_effect.engine.calls import advance
from drover_effect.engine.effects import Effects
from drover_effect.engine.endings import unanswered
from drover_effect.engine.run import Run
from drover_effect.engine.state import CallState
from drover_effect.tools.code_mode import CodeMode

_OVER = "This call did not run: the program has ended."


@dataclass(slots=True)
class _Request:
    call: ToolCall
    after: list[anyio.Event]
    done: anyio.Event = field(default_factory=anyio.Event)
    state: CallState | None = None


class PassBroker:
    """Calls run in the tasks that `serve`, so an executor can cancel neither a tool nor a write.

    Attributes:
        program: Around the executor. The broker cancels it to stop the program.
        reused: The calls of failed programs whose results it got instead.
    """

    def __init__(self, run: Run, mode: CodeMode, call_id: str) -> None:
        self.signatures = mode.signatures
        self.program = anyio.CancelScope()
        self.reused: list[CallState] = []
        self.was_stopped = self.has_too_many = False
        self.fault: Exception | None = None
        self._run = run
        self._mode = mode
        self._call_id = call_id
        self._unclaimed = Effects(run.state.effects.values())
        self._count = 0
        self._is_over = False
        self._requests: list[_Request] = []
        self._barrier: list[anyio.Event] = []  # The last `sequential` call.
        self._since_barrier: list[anyio.Event] = []  # That one, and all after it.
        self._send, self._receive = anyio.create_memory_object_stream[_Request](math.inf)

    async def call(self, name: str, arguments: str) -> str:
        self._count += 1
        if self._count > self._mode.limits.calls and not self._is_over:
            self.has_too_many = True
            self._stop()
        if self._is_over:
            raise ToolError(_OVER)
        if (tool := self._mode.functions.get(name)) is None:
            raise ToolError(f"There is no function named {printable(name, 100)!r}.")
        if len(arguments) > limits.CODE_VALUE_CHARS:
            raise ToolError(f"The arguments have over {limits.CODE_VALUE_CHARS:,} characters.")
        call = ToolCall(tool.name, well_formed_json(arguments), mint("call"))
        request = _Request(call, self._since_barrier if tool.sequential else self._barrier)
        self._requests.append(request)
        if tool.sequential:
            self._barrier, self._since_barrier = [request.done], []
        self._since_barrier.append(request.done)
        self._send.send_nowait(request)
        await request.done.wait()
        result = request.state.result if request.state else None
        if result is None or result.is_error:
            raise ToolError(result.content if result else _OVER)
        return result.content

    @property
    def has_effects_under_way(self) -> bool:
        calls = [request.call for request in self._requests if not request.done.is_set()]
        return not all(self._mode.tools[call.name].idempotent for call in calls)

    def close(self) -> None:
        """Running calls go on, and those in the queue never start."""
        self._is_over = True
        self._send.close()

    def _stop(self) -> None:
        self.was_stopped |= not self._is_over
        self.close()
        self.program.cancel()

    async def serve(self) -> None:
        """Make calls, one after another, until closed. Several tasks do this at once."""
        async for request in self._receive:
            try:
                for earlier in request.after:
                    await earlier.wait()
                if not (self._is_over or self._run.control.stop):
                    request.state = self._reuse(request.call) or await self._make(request.call)
            except Exception as fault:
                self.fault = self.fault or fault
            has_run = request.state and request.state.started
            if self.fault or (self._run.control.stop and not has_run):
                self._stop()
            request.done.set()

    def release(self) -> None:
        self.close()
        self._receive.close()

    async def _make(self, call: ToolCall) -> CallState:
        journal = self._run.journal
        journal.add(CallOpened(call.call_id, self._call_id, call.name, call.arguments))
        state = journal.state.call(call.call_id)
        await advance(self._run, state)
        if state.phase != "ended":
            journal.add(unanswered(state))
        return state

    def _reuse(self, call: ToolCall) -> CallState | None:
        """The same call, if a failed program made it. Each stands in for one call of this pass."""
        if earlier := self._unclaimed.take(self._mode.tools[call.name], call):
            self._run.journal.add(CallReused(earlier.call.call_id, self._call_id))
            self.reused.append(earlier)
        return earlier
