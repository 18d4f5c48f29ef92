"""The agents whose runs are in `stored/`. A change to a spec here would be drift there."""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

import anyio
import uvicorn

from drover import (
    AgentSpec,
    Change,
    Compaction,
    ModelError,
    Plugin,
    RunContext,
    Service,
    Thinking,
    code_mode,
    static_registry,
    tool,
)
from drover.client import Client
from drover.codemode import MontyExecutor
from drover.host import Caller, Host, HostSettings
from drover.state import State
from drover.testing import ScriptedModel, call

Notes = State[list[str]]
NOTES = State(list[str], initial=[])
PROGRAM = 'await note(text="once")\n1 / {}'


@dataclass
class Refund:
    order_id: str
    amount: Decimal


class Till:
    """Keeps each effect. A till that `hangs` never returns from one, until its process dies."""

    def __init__(self, *, hangs=False):
        self.hangs, self.effects = hangs, []

    async def ring(self, effect):
        self.effects.append(effect)
        if self.hangs:
            await anyio.sleep_forever()
        return effect


@tool(needs_approval=True)
def refund(details: Refund) -> str:
    return f"refunded {details.amount} of {details.order_id}"


async def pay(till: Service[Till]) -> str:
    return await till.ring("paid")


@tool(idempotent=True)
async def ship(till: Service[Till], notes: Service[Notes], context: RunContext) -> str:
    await notes.aio.update(lambda now: [*now, context.idempotency_key])
    return await till.ring("shipped")


async def note(text: str, notes: Service[Notes]) -> None:
    await notes.aio.update(lambda now: [*now, text])


class Cap(Plugin):
    async def check_call(self, call):
        if call.tool.name == "refund":
            return Change({"details": {"order_id": "A17", "amount": "9.50"}})
        return None


def follow_the_input(request):
    """Takes one step for each word of the input, and then answers with the last result."""
    if not request.tools:
        return "A summary."
    start = max(n for n, message in enumerate(request.messages) if message.role == "user")
    first, *since = request.messages[start:]
    left = first.content.split()[sum(message.role == "assistant" for message in since) :]
    match left:
        case ["refund", *_]:
            asked = call("refund", details={"order_id": "A17", "amount": "95"})
            return [Thinking("It broke."), "One moment.", asked]
        case ["pay" | "ship" as name, *_]:
            return call(name)
        case ["program" | "mend" as word, *_]:
            return call("run_code", code=PROGRAM.format(int(word == "mend")))
        case [word, *_] if word.startswith("clerk:"):
            return call("task", agent_type="clerk", prompt=word.removeprefix("clerk:"))
    return request.messages[-1].content


CLERK = AgentSpec(
    id="clerk",
    model=ScriptedModel(follow_the_input),
    system_prompt="Serve one customer.",
    tools=[refund, pay, ship, code_mode([note], executor=MontyExecutor())],
    plugins=[Cap()],
)
LEAD = AgentSpec(id="lead", model=ScriptedModel(follow_the_input), subagents=["clerk"])
FORGETFUL = AgentSpec(
    id="forgetful",
    model=ScriptedModel(lambda _: "Noted."),
    compaction=Compaction(context_tokens=2000),
)
TYPED = AgentSpec(
    id="typed",
    model=ScriptedModel(
        [ModelError("Busy.", retryable=True, retry_after=0), "No.", Refund("A17", Decimal(5))]
    ),
    output_type=Refund,
)
AGENTS = static_registry({"clerk": CLERK, "lead": LEAD})


def options(storage, till):
    """For `run_agent` and `resume_agent`. `cwd` is stored, so it is one that any machine has."""
    services = {Till: till, Notes: NOTES}
    return {"storage": storage, "cwd": "/", "agent_registry": AGENTS, "services": services}


@contextlib.contextmanager
def hosted(storage, till) -> Iterator[Client]:
    host = Host(
        AGENTS,
        storage=storage,
        settings=HostSettings(drain_seconds=0),
        authenticate=lambda _: Caller("shop", "desk", "operator"),
        run_options={"cwd": "/"},
        services={Till: till},
        state=NOTES,
    )
    server = uvicorn.Server(uvicorn.Config(host.app, log_config=None, lifespan="on", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            while not server.started:
                assert thread.is_alive()
                time.sleep(0.01)
            with Client(f"http://127.0.0.1:{listener.getsockname()[1]}", "unused") as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


def reading(storage):
    """What a reader of each run sees, as plain JSON."""
    runs = [storage.get_run(run.run_id) for run in storage.list_runs().runs]
    return {
        run.run_id: {
            "status": run.status,
            "output": run.output,
            "pending": [f"{item.call_id} {item.kind} {item.tool_name}" for item in run.pending],
            "spent": [run.turns, run.usage.input_tokens, run.usage.output_tokens],
            "events": " ".join(f"{item.cursor}:{item.event.kind}" for item in run.events),
        }
        for run in runs
    }
