"""The module that is bundled. An input is a script: turns apart by `;`, and calls by `,`."""

import os
from collections.abc import AsyncIterator

import anyio
import httpx
from pydantic import BaseModel
from shop_faults import Faults, note, passed

from drover import AgentSpec, Layer, RunContext, Service, Stack, tool
from drover.cloudflare import Clock, Fetch, Incarnation
from drover.cloudflare.program import Program
from drover.host import Caller
from drover.state import State
from drover.testing import ScriptedModel, call


class Counter(BaseModel):
    count: int


class Till(str):
    pass


async def pay(to: str, here: Service[Incarnation], context: RunContext):
    note(here.conversation_id, "effect", to, context.idempotency_key)
    return f"did {to}"


async def wait(to: str, here: Service[Incarnation]):
    """Until it is stopped, or workerd is started again with OPEN set."""
    note(here.conversation_id, "waiting")
    await anyio.sleep(0 if os.environ.get("OPEN") else float(to))
    return "waited"


async def add(to: str, counter: Service[State[Counter]]):
    await counter.aio.update(lambda now: Counter(count=now.count + int(to)))


def peek(to: str, counter: Service[State[Counter]]):
    return counter.get()


def till(to: str, till: Service[Till]):
    return till


async def get(to: str, client: Service[httpx.AsyncClient]):
    return (await client.get(to)).text


async def dial(to: str):
    async with httpx.AsyncClient() as client:
        await client.get(to)


def reply(request):
    asked = max(n for n, message in enumerate(request.messages) if message.role == "user")
    turns = request.messages[asked].content.split(";")
    turn = sum(message.role == "assistant" for message in request.messages[asked:])
    if turn == len(turns):
        return f"Done: {request.messages[-1].content}"
    return [
        call("task", agent_type="shop", prompt=to) if name == "task" else call(name, to=to)
        for name, to in (text.split(maxsplit=1) for text in turns[turn].split(","))
    ]


TOOLS = [
    *(pay, add, peek, till, get, dial),
    tool(wait, idempotent=True),
    tool(pay, name="look", idempotent=True),
    tool(pay, name="refund", needs_approval=True),
]
registry = {
    "shop": AgentSpec(id="shop", model=ScriptedModel(reply), tools=TOOLS, subagents=["shop"]),
    "claude": AgentSpec(id="claude", model="anthropic:claude-sonnet-4-6"),
}
state = State(Counter, initial=Counter(count=0))
services = {Till: Till("shared")}


def authenticate(connection):
    """A token is `tenant.principal.role`."""
    parts = connection.headers.get("authorization", "").removeprefix("Bearer ").split(".")
    return Caller(*parts) if len(parts) == 3 else None


def may_write_state(caller, conversation_id):
    return caller.principal != "reader"


@Layer.of
async def opened_till(here: Incarnation) -> AsyncIterator[Till]:
    yield Till(f"{here.tenant} {here.conversation_id} {here.producer_id} {here.env.TILL}")


class StoppedClock:
    def now(self):
        return 1000.0


def canned(request):
    refusal = {"type": "error", "error": {"type": "invalid_request_error", "message": "canned"}}
    return httpx.Response(400, json=refusal)


def bindings(here):
    name = here.conversation_id
    note(name, "incarnation", here.producer_id)
    passed[name] += 1
    match name.partition("-")[0]:
        case "layer":
            return opened_till
        case "stack":
            fetch = Layer.value(Fetch, httpx.MockTransport(canned))
            return Stack.of(opened_till, fetch, Layer.value(Clock, StoppedClock()))
        case "plain":
            return {Till: Till("a value")}
        case "broken":
            return "a secret"
        case "flaky" if passed[name] in (2, 3):
            raise RuntimeError("Injected.")
    return Faults(here).bindings()


class Rigged(Program):
    """Doubles the alarms of some conversations, and loses replies on the way to the ingress."""

    def incarnate(self, ctx, env):
        return _Rigged(super().incarnate(ctx, env), ctx)


class _Rigged:
    def __init__(self, conversation, ctx):
        self._conversation, self._ctx, self._is_doubled = conversation, ctx, False

    async def fetch(self, request):
        self._is_doubled |= "/doubled-" in request.url
        response = await self._conversation.fetch(request)
        if request.headers.has("lose-the-reply"):
            raise RuntimeError("Injected.")
        return response

    async def alarm(self, info):
        async with anyio.create_task_group() as tasks:
            for _ in range(1 + self._is_doubled):
                tasks.start_soon(self._conversation.alarm, info)
        if self._is_doubled:
            await self._conversation.alarm(info)
