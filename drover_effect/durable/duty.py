"""One attempt at a run that a scheduler has claimed."""

import dataclasses
from collections.abc import Awaitable, Callable
from typing import Any

import anyio

from drover_effect.domain.errors import DriftError, RunError
from drover_effect.domain.hosting import Assignment
from drover_effect.domain.records import RunEnded, RunStarted, Setup
from drover_effect.domain.results import RunResult
from drover_effect.domain.submissions import Intent
from drover_effect.durable.admission import message_in
from drover_effect.durable.conversations import read_messages
from drover_effect.durable.drift import drifted, restoration
from drover_effect.durable.ports import StoragePorts
from drover_effect.durable.reopening import Reopened, reopen
from drover_effect.durable.resuming import Resumption, resume_claimed
from drover_effect.durable.stored_log import StoredLog, storage_faults
from drover_effect.engine.control import Control
from drover_effect.engine.endings import aborted, failed, logged
from drover_effect.engine.opening import begin
from drover_effect.engine.run import Run
from drover_effect.engine.state import RunState

MOST_ATTEMPTS = 10
"""So many in a row with no progress settle a run as an error."""

_FIRST_BACKOFF_SECONDS = 0.1
_LONGEST_BACKOFF_SECONDS = 30.0
_LASTING = ("ConfigError", "InputValidationError", "PluginError")  # Trying again would not help.


class Duty:
    """Whoever performs it makes a `Run` with its `control` and `log`, and opens it with `open`.

    Attributes:
        failures: Attempts in a row, before this one, that ended with no progress.
    """

    def __init__(self, ports: StoragePorts, assignment: Assignment) -> None:
        self.assignment = assignment
        self.run = assignment.snapshot.run
        self.control = Control(can_pause=True)
        self.log = StoredLog.assigned(ports, assignment)
        self.failures = 0
        self.has_ended = anyio.Event()
        self._waiting = anyio.CancelScope()
        self._is_pause_wanted = False
        self._drift: RunError | None = None
        if intent := assignment.snapshot.intent:
            self.stop(intent)

    def stop(self, stop: Intent) -> None:
        """Do what someone has asked. Call on the run's loop."""
        self._is_pause_wanted |= stop == "pause"
        self.control.request(stop)
        self.control.enforce()
        if stop == "abort" and self.assignment.snapshot.intent != "abort":
            self._waiting.cancel()

    def give_way(self, *, at_once: bool = False) -> None:
        """Stop at a safe point or `at_once`, and leave the run for a later attempt."""
        self.log.hands_back = True
        self.control.request("abandon" if at_once else "pause")
        self.control.enforce()
        self._waiting.cancel()

    async def open(self, run: Run, *, cwd_was_given: bool = False) -> None:
        snapshot, tail = self.assignment.snapshot, self.assignment.tail
        run.on_pause = self._pause
        try:
            if snapshot.first_position:
                asked = Resumption(cwd_was_given=cwd_was_given)
                return await resume_claimed(run, self.log, snapshot, asked)
            message = message_in(self.assignment.payload, run.spec)
            with storage_faults():
                run.state.messages, _ = await read_messages(
                    self.log.ports.store, self.run.conversation_id, tail.position
                )
            await begin(run, message, [])
            if changes := restoration(snapshot, run.state):
                raise drifted(self.run.run_id, changes)
        except DriftError as error:
            self._drift = failed(error).error
            raise

    def _pause(self, state: RunState) -> RunEnded:
        """A pause that waits for nobody is no pause to its readers: the run goes on by itself."""
        waits = (self._is_pause_wanted or state.pending) and not self.log.hands_back
        return RunEnded("paused", self._drift, goes_on=not (waits or self._drift))

    async def carry_out(
        self,
        perform: Callable[["Duty"], Awaitable[RunResult[Any]]],
        await_turn: Callable[["Duty"], Awaitable[None]],
    ) -> None:
        """If the log still has its claim afterwards, the attempt has failed."""
        assignment = self.assignment
        if assignment.snapshot.intent == "abort":  # This needs no spec, so it works after drift.
            return await self._end(aborted())
        if assignment.snapshot.epoch:  # Admission has counted the first attempt.
            progress = await self._progress()
            self.failures = assignment.attempts if progress <= assignment.progress else 0
            if self.failures >= MOST_ATTEMPTS:
                return await self._end(_hopeless())
            await await_turn(self)
            if self.log.hands_back:
                return None
            await self.log.ports.ledger.tally(assignment.claim, self.failures + 1, progress)
        error = (await perform(self)).error
        if error and not self.log.has_written:
            if self._drift or (error.tag in _LASTING and assignment.snapshot.first_position):
                await self._end(RunEnded("paused", error))  # What it has done is worth keeping.
            elif error.tag in _LASTING:
                await self._end(RunEnded("error", error))
        return None

    async def back_off(self) -> None:
        """After a failure, keep the claim for a while, so that the next attempt is not at once."""
        if self.log.claim:
            with self._waiting:
                delay = _FIRST_BACKOFF_SECONDS * 2**self.failures
                await anyio.sleep(min(delay, _LONGEST_BACKOFF_SECONDS))

    async def _progress(self) -> int:
        if not self.assignment.snapshot.first_position:
            return 0
        return _steps(await reopen(StoredLog(self.log.ports), self.assignment.snapshot))

    async def _end(self, end: RunEnded) -> None:
        """Record an ending with no spec at hand."""
        if not self.assignment.snapshot.first_position:
            nothing = Setup({}, "", [], "", [])
            start = RunStarted(self.run.run_id, self.run.agent_id, "", "", [], {}, nothing)
            return await self.log.write([start, dataclasses.replace(end, time=start.time)])
        stored = await reopen(self.log, self.assignment.snapshot)
        await stored.end(end)
        if end.status == "error":
            logged(stored.state.result(end), None)
        return None


def _steps(stored: Reopened) -> int:
    """A figure that grows with each response and each result, a subagent's too."""
    return stored.state.steps + sum(map(_steps, stored.children.values()))


def _hopeless() -> RunEnded:
    message = (
        f"{MOST_ATTEMPTS} attempts in a row made no progress. The run may crash its worker, or "
        "its options may fail; see the host's log."
    )
    return RunEnded("error", RunError("InternalError", message))
