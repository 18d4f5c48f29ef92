"""The `task` tool: a call that is a run of another agent, with a log of its own."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Awaitable, Callable
from typing import Any

from drover_effect.domain import limits
from drover_effect.domain.errors import InputValidationError, ResumeError, StorageError, ToolError
from drover_effect.domain.messages import UserMessage
from drover_effect.domain.names import child_run_id
from drover_effect.domain.records import RunEnded, SubagentEnded, SubagentStarted
from drover_effect.domain.results import RunResult
from drover_effect.domain.spec import AgentSpec
from drover_effect.domain.submissions import Snapshot
from drover_effect.domain.text import printable
from drover_effect.durable.reopening import reopen
from drover_effect.durable.resuming import Resumption, resume
from drover_effect.durable.starting import begin_stored
from drover_effect.durable.stored_log import StoredLog, storage_faults
from drover_effect.engine.attempt import Opening
from drover_effect.engine.control import Control
from drover_effect.engine.endings import MAY_HAVE_RUN
from drover_effect.engine.journal import Journal
from drover_effect.engine.opening import begin
from drover_effect.engine.projection import closing_events
from drover_effect.engine.run import Run
from drover_effect.engine.state import RunState
from drover_effect.equipment import task_schema
from drover_effect.plugins.plugin import Suspended
from drover_effect.tools.context import RunContext
from drover_effect.tools.tool import Tool

Perform = Callable[[Run, Opening], Awaitable[RunResult[Any]]]


def task_tool(run: Run, perform: Perform) -> Tool[Any, Any]:
    """It is idempotent because a second call carries the same child on from its log."""
    agents = {name: run.kit.agents[name] for name in run.spec.subagents}
    answers: dict[str, str | ToolError] = {}  # A plugin may call again, and there may be no log.

    async def task(arguments: dict[str, Any], context: RunContext) -> str:
        name = arguments["agent_type"]
        if not (isinstance(name, str) and name in agents):
            raise ToolError(f"agent_type must be one of: {', '.join(agents)}.")
        if run.depth >= limits.SUBAGENT_DEPTH:
            raise ToolError(f"Subagents go only {limits.SUBAGENT_DEPTH} deep. Do this yourself.")
        try:
            input = agents[name].derived.input.render_json(arguments["prompt"])
        except InputValidationError as error:
            raise ToolError(f"Mend the prompt and call again. {error}") from None
        if (call_id := context.call_id) not in answers:
            delegation = _Delegation(run, call_id, name, perform)
            answers[call_id] = await delegation.answer(UserMessage(input))
        if isinstance(answer := answers[call_id], ToolError):
            raise answer
        return answer

    described = task_schema.description(agents), task_schema.parameters(agents)
    tool = Tool.from_schema("task", *described, task, idempotent=True)
    return dataclasses.replace(tool, stops_with_run=True)


class _Delegation:
    """The child's ids derive from the call's, so every attempt finds the same child."""

    def __init__(self, parent: Run, call_id: str, name: str, perform: Perform) -> None:
        self._parent = parent
        self._call_id = call_id
        self._name = name
        self._spec: AgentSpec[Any, Any] = parent.kit.agents[name]
        self._perform = perform
        self._run_id = child_run_id(parent.state.run_id, call_id)

    async def answer(self, input: UserMessage) -> str | ToolError:
        """The child's answer, or why it failed. Raises `Suspended` if it paused."""
        parent, call_id = self._parent, self._call_id
        try:
            state, result = await self._outcome(input)
        except (StorageError, ResumeError) as fault:
            raise Suspended from fault
        in_doubt = {} if result.status == "paused" else dict(state.in_doubt)
        parent.journal.add(
            SubagentEnded(
                call_id, result.status, result.pending, result.turns, result.usage, in_doubt
            )
        )
        if result.status == "paused":
            raise Suspended
        parent.kit.unsettled.pop(self._run_id, None)
        if result.error:
            acted = " What it had done by then still stands." if result.turns else ""
            doubts = [
                f" It called {call.name} with {printable(call.arguments, 200)}. {MAY_HAVE_RUN}"
                for call, *_ in state.in_doubt.values()
            ]
            return ToolError(f"The subagent failed. {result.error}{acted}{''.join(doubts)}")
        return (state.end and state.end.output) or result.final_text

    async def _outcome(self, input: UserMessage) -> tuple[RunState, RunResult[Any]]:
        parent, top = self._parent, self._parent.kit.log
        is_known = self._call_id in parent.state.children
        parent.journal.add(SubagentStarted(self._call_id, self._run_id, self._name))
        await parent.journal.commit()
        async with top.subagent() if top else contextlib.nullcontext() as log:
            stored = await self._snapshot(log) if log and is_known else None
            if log and stored and stored.run.status not in ("paused", "running"):
                with storage_faults():  # It settled just before a crash.
                    state = (await reopen(log, stored)).state
                assert state.end
                return state, state.result(state.end)
            return await self._attempt(input, log, stored)

    async def _snapshot(self, log: StoredLog) -> Snapshot | None:
        with storage_faults():
            return await log.ports.ledger.snapshot(self._run_id)

    async def _attempt(
        self, input: UserMessage, log: StoredLog | None, stored: Snapshot | None
    ) -> tuple[RunState, RunResult[Any]]:
        parent, kit = self._parent, self._parent.kit
        opening: Opening = functools.partial(begin, input=input, history=[])
        if log and stored:  # The run at the top has checked for drift.
            opening = functools.partial(resume, log=log, asked=Resumption(accept_drift=True))
        elif log:
            opening = functools.partial(
                begin_stored, log=log, input=input, history=[], parent=parent.state.run_id
            )
        with parent.control.child() as control:
            child = self._child(Journal(RunState(self._run_id), kit.publish, log), control)
            kit.unsettled.setdefault(self._run_id, child.state)
            result = await self._perform(child, opening)
        end = child.state.end or RunEnded(result.status)
        for event in closing_events(result, end.time if end.error is result.error else time.time()):
            kit.publish(event)
        if result.error and result.error.tag in ("StorageError", "ResumeError"):
            raise result.error.to_exception()
        if log and not log.has_written:
            if parent.control.stop:  # It was cut short before it could begin, and has not failed.
                raise Suspended
            if await self._snapshot(log):
                raise ResumeError(f"Subagent {self._name!r} cannot go on. {result.error}")
        return child.state, result

    def _child(self, journal: Journal, control: Control) -> Run:
        parent, spec = self._parent, self._spec
        conversation_id = self._run_id.replace("run_", "conversation_", 1)
        context = dataclasses.replace(
            parent.context,
            run_id=self._run_id,
            agent_id=spec.id,
            conversation_id=conversation_id if journal.is_stored else None,
        )
        routes, hooks = parent.kit.routes_for(spec), parent.hooks.and_those_of(spec.plugins)
        return Run(spec, context, journal, control, routes, hooks, parent.kit, parent)
