"""Showing a run as it happens."""

from typing import Any, Protocol

from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from drover.cli import wording
from drover.cli.terminal import Terminal
from drover.facade.handle import RunHandle
from drover_effect import Event, RunResult, Usage


class Display(Protocol):
    """Takes the events of each attempt at one run, and then its result."""

    def follow(self, handle: RunHandle[Any]) -> None: ...

    def rest(self) -> None:
        """Leave the terminal fit for someone else."""

    def conclude(self, result: RunResult[Any]) -> None: ...


class JsonLines:
    """For programs: a line for each event, and one for the result."""

    def __init__(self, terminal: Terminal) -> None:
        self._out = terminal.out

    def follow(self, handle: RunHandle[Any]) -> None:
        for event in handle.events:
            self._out.json_line(event.to_json())

    def rest(self) -> None:
        pass

    def conclude(self, result: RunResult[Any]) -> None:
        names = ("run_id", "status", "output", "final_text", "error", "pending", "turns", "usage")
        self._out.json({"kind": "result"} | {name: getattr(result, name) for name in names})


class Transcript:
    """For people. Text streams only to a terminal: a pipe or a file gets just the answer."""

    def __init__(self, terminal: Terminal, turns: int, usage: Usage) -> None:
        self._out, self._err = terminal.out, terminal.err
        self._run_id, self._turns, self._usage = "", turns, usage
        self._streams = self._out.stream.isatty()
        self._streamed: list[str] = []
        self._held = ""  # Text that is the answer, unless more follows.
        self._subagents: dict[str, str] = {}
        self._spinner = Spinner("dots")
        self._progress = Live(
            self._spinner,
            console=self._err.console,
            transient=True,
            redirect_stdout=False,  # Rich would act on the escapes in what a tool prints.
            redirect_stderr=False,
        )

    def follow(self, handle: RunHandle[Any]) -> None:
        self._run_id = handle.run_id
        try:
            self._show_progress()
            for event in handle.events:
                self._show(event)
                self._show_progress()
        finally:
            self.rest()

    def rest(self) -> None:
        self._progress.stop()
        self._end_text()

    def conclude(self, result: RunResult[Any]) -> None:
        if result.status == "success" and not self._streams:
            self._out.write(wording.answer(result.output))
            self._out.end_line()
        else:
            self._release()
        if result.error and result.status != "cancelled":
            self._err.line(*wording.failure(result.error))
        if not _was_refused(result):
            totals = wording.totals(result.turns, result.usage)
            self._err.line(wording.status(result.status), (f"  {result.run_id}  {totals}", "dim"))

    def _show(self, event: Event) -> None:
        is_own = event.run_id == self._run_id
        match event.kind:
            case "assistant_delta" if is_own and self._streams:
                self._progress.stop()
                self._streamed.append(event.text)
                self._out.write(event.text)
            case "assistant_text" if is_own:
                self._complete(event.text)
            case "assistant_text":
                self._note(event, [(wording.brief(event.text), "dim")])
            case "turn_start" if is_own:
                self._turns = event.turn
            case "usage":
                self._usage += event.usage
            case "run_end" if is_own:
                self._turns, self._usage = event.turns, event.usage
            case "subagent_start":
                self._subagents[event.child_run_id] = event.agent_id
            case "model_retry":
                if is_own:
                    self._end_text()
                why = f"Trying again in {event.delay:.0f} s: {wording.brief(event.reason)}"
                self._note(event, [(why, "yellow")])
            case "output_retry":
                self._note(event, [(f"Sent back: {wording.brief(event.reason)}", "yellow")])
            case "compaction":
                self._note(event, [(f"Summarised about {event.tokens:,} tokens.", "dim")])
            case "tool_call_start" | "tool_call_end":
                self._note(event, ["  " if event.parent_call_id else "", *wording.step(event)])

    def _show_progress(self) -> None:
        if not self._streamed and self._err.stream.isatty():
            self._spinner.update(text=Text(wording.totals(self._turns, self._usage), "dim"))
            self._progress.start()

    def _complete(self, text: str) -> None:
        """A host's stream may lack some deltas, or all."""
        if not self._streams:
            self._release()
            self._held = text
            return
        self._progress.stop()
        streamed = "".join(self._streamed)
        if not text.startswith(streamed):
            self._out.end_line()
        self._out.write(text.removeprefix(streamed))
        self._end_text()

    def _end_text(self) -> None:
        self._streamed.clear()
        self._out.end_line()

    def _release(self) -> None:
        if self._held:
            self._err.line(self._held)
            self._held = ""

    def _note(self, event: Event, line: wording.Line) -> None:
        self._release()
        if event.run_id != self._run_id:
            name = wording.brief(self._subagents.get(event.run_id, "subagent"))
            line = [(f"  {name}: ", "magenta"), *line]
        self._err.line(*line)


def _was_refused(result: RunResult[Any]) -> bool:
    """Then nothing happened, and the stored run, if any, has another status."""
    tag = result.error and result.error.tag
    is_unstarted = result.status == "error" and not result.turns and tag != "ModelError"
    return tag == "ResumeError" or is_unstarted
