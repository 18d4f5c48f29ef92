"""Seeing a run through: showing it, asking about what it waits on, and saying how to go on."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from drover.api.shapes import RunView
from drover.cli import wording
from drover.cli.interrupts import Interrupts
from drover.cli.location import Location
from drover.cli.prompts import ask_about
from drover.cli.runners import Runner
from drover.cli.terminal import Terminal
from drover.cli.transcript import Display, JsonLines, Transcript
from drover.facade.handle import RunHandle
from drover_effect import Decision, RunResult, Status, StoredRun, Usage

EXIT_CODES: dict[Status, int] = {"success": 0, "error": 1, "paused": 3, "quota": 4, "cancelled": 5}

Begin = Callable[[], RunHandle[Any]]


@dataclass(frozen=True, slots=True)
class Watcher:
    """A run pauses for each question, so it loses nothing if the answer never comes."""

    runner: Runner
    terminal: Terminal
    location: Location
    target: str
    as_json: bool

    def start(self, text: str, run_id: str | None, conversation_id: str | None) -> RunResult[Any]:
        return self._watch(lambda: self.runner.start(text, run_id, conversation_id), 0, Usage())

    def resume(self, run: StoredRun | RunView, accept_drift: bool) -> RunResult[Any]:
        begin = functools.partial(self.runner.resume, run.run_id, {}, accept_drift=accept_drift)
        return self._watch(begin, run.turns, run.usage)

    def _watch(self, begin: Begin, turns: int, usage: Usage) -> RunResult[Any]:
        terminal, asked = self.terminal, set[str]()
        display = JsonLines(terminal) if self.as_json else Transcript(terminal, turns, usage)
        while True:
            result, was_interrupted = self._attempt(begin, display)
            may_ask = terminal.is_attended and not (self.as_json or was_interrupted or result.error)
            if not (may_ask and (decisions := self._next_decision(result, asked))):
                break
            begin = functools.partial(self.runner.resume, result.run_id, decisions)
        display.conclude(result)
        if result.status == "paused" and not self.as_json:
            self._show_pending(result, asked)
            self._show_how_to_resume(result.run_id)
        return result

    def _attempt(self, begin: Begin, display: Display) -> tuple[RunResult[Any], bool]:
        def last_words(run_id: str) -> None:
            display.rest()
            self._show_how_to_resume(run_id)

        with Interrupts(self.terminal.err, last_words) as interrupts:
            interrupts.handle.set_result(handle := begin())
            display.follow(handle)
        return handle.result.wait(), interrupts.came

    def _next_decision(self, result: RunResult[Any], asked: set[str]) -> dict[str, Decision]:
        """One at a time, so that each is recorded before the next question."""
        for call in result.pending:
            if call.call_id not in asked:
                asked.add(call.call_id)
                if call.kind == "unknown_outcome":
                    self._advise("see what it did", "show", result.run_id)
                try:
                    decision = ask_about(self.terminal, call)
                except (EOFError, KeyboardInterrupt):
                    break
                if decision:
                    asked.remove(call.call_id)  # It may come back, with an unknown outcome.
                    return {call.call_id: decision}
        return {}

    def _show_pending(self, result: RunResult[Any], asked: set[str]) -> None:
        for call in result.pending:
            if call.call_id not in asked:
                self.terminal.err.line(*wording.pending(call))
                if call.kind == "approval":
                    self._advise("approve", "approve", result.run_id, call.call_id)
                else:
                    self._advise("see what it did", "show", result.run_id)
                    self._advise("resolve", "resolve", result.run_id, call.call_id)
                    self.terminal.err.line(
                        "    with --completed RESULT, --failed REASON or --rerun"
                    )

    def _show_how_to_resume(self, run_id: str) -> None:
        target = () if self.location.host else (self.target,)
        self._advise("resume", "resume", run_id, *target)

    def _advise(self, aim: str, verb: str, *arguments: str) -> None:
        self.terminal.err.line(f"To {aim}: ", (self.location.command(verb, *arguments), "bold"))
