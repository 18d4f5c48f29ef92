"""Agents that hand work down a chain. As a program, one that waits to be killed or resumes."""

import sys
import threading
from pathlib import Path

from drover import AgentSpec, Approve, SqliteStorage, resume_agent, run_agent, static_registry, tool
from drover.testing import ScriptedModel, call


def task(name, prompt="Go."):
    return call("task", agent_type=name, prompt=prompt)


def member(name, *calls, asked=lambda name: None, **fields):
    """An agent that makes these calls at once, and then answers with their results."""

    def reply(request):
        asked(name)
        results = [message.content for message in request.messages if message.role == "tool"]
        return list(calls) if calls and not results else f"{name}({', '.join(results)})"

    below = {item.input["agent_type"] for item in calls if item.name == "task"}
    return AgentSpec(id=name, model=ScriptedModel(reply), **{"subagents": sorted(below), **fields})


def registry(*specs):
    return static_registry({spec.id: spec for spec in specs})


def main(folder, step):
    def note(line):
        with open(folder / "notes", "a") as notes:
            notes.write(f"{line}\n")

    @tool(needs_approval=True)
    def refund():
        note("refund")
        return "refunded"

    @tool(idempotent=True)
    def wait():
        if step == "start":
            waiting.set()
            threading.Event().wait(60)
        return "waited"

    waiting = threading.Event()
    top = member("top", task("middle"), asked=note)
    agents = registry(
        member("middle", task("clerk"), task("slow"), asked=note),
        member("clerk", call("refund"), tools=[refund], asked=note),
        member("slow", call("wait"), tools=[wait], asked=note),
    )
    options = {"storage": SqliteStorage(folder / "runs.db"), "agent_registry": agents}
    if step == "start":
        for event in run_agent(top, "Go.", run_id="r", **options).events:
            if event.kind == "approval_requested" and waiting.wait(60):
                print("asked", flush=True)
    else:
        decisions = {item.call_id: Approve() for item in options["storage"].get_run("r").pending}
        print(resume_agent(top, "r", decisions=decisions, **options).result.wait().unwrap())


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
