"""Fills a new database with runs of every kind, to try the inspector on. The models are scripted.

.venv/bin/python scripts/inspector_demo.py demo.db --live
.venv/bin/drover ui --db demo.db
"""

import argparse
import asyncio
import logging
import multiprocessing
import os
import random
from dataclasses import replace
from pathlib import Path

from many_runs import fill

from drover import (
    AgentSpec,
    Approve,
    Deny,
    ModelError,
    ModelResponse,
    Price,
    Quota,
    SqliteStorage,
    Text,
    Thinking,
    ToolError,
    Usage,
    resume_agent,
    run_agent,
    static_registry,
    tool,
)
from drover.testing import ScriptedModel, call

PRICE = Price(input=3, output=15, cache_read=0.3)
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=2</script> <b>Great</b> lamp'


@tool(idempotent=True)
async def find_order(order_id: str) -> dict:
    """Look up one order."""
    await asyncio.sleep(random.uniform(0.02, 0.15))
    if order_id == "Z0":
        raise ToolError("There is no order Z0.")
    return {"order_id": order_id, "item": "Desk lamp", "cents": 12_900, "status": "delivered"}


@tool(idempotent=True)
async def read_review(order_id: str) -> str:
    """Read what the customer wrote."""
    return MARKUP


@tool(needs_approval=True)
def refund(order_id: str, cents: int) -> str:
    """Refund part of an order."""
    return f"Refunded {cents} cents of {order_id}."


def charge_card(customer: str, cents: int) -> str:
    """Charge a card. The process dies here, so nobody knows whether it did."""
    os._exit(0)


def agent(name: str, *steps, delay: float = 0.08, **options) -> AgentSpec:
    """Each step is a response: text, a call, a list of parts, or an exception."""

    async def reply(request):
        turn = sum(message.role == "assistant" for message in request.messages)
        await asyncio.sleep(delay * random.uniform(0.5, 2))
        if isinstance(step := steps[turn], Exception):
            raise step
        parts = step if isinstance(step, list) else [step]
        read = 900 + 140 * (turn % 300)
        usage = Usage(read, random.randint(30, 220), cache_read_tokens=read - 400 if turn else 0)
        return ModelResponse(
            [Text(part) if isinstance(part, str) else part for part in parts],
            usage=replace(usage, cost_usd=PRICE.of(usage)),
        )

    defaults = {
        "tools": [find_order, read_review, refund, charge_card],
        "quota": Quota(max_turns=100_000),
    }
    return AgentSpec(id=name, model=ScriptedModel(reply, "scripted:demo"), **defaults | options)


def support(order_id: str, name: str = "support") -> AgentSpec:
    return agent(
        name,
        [Thinking("The order and the review first."), call("find_order", order_id=order_id)],
        call("read_review", order_id=order_id),
        ["The lamp arrived broken.", call("refund", order_id=order_id, cents=12_900)],
        f"I have dealt with order {order_id}.",
        description="Settles one complaint.",
    )


def crash(path: Path) -> None:
    spec = agent("billing", call("charge_card", customer="cus_204", cents=4900))
    run_agent(spec, "Renew the plan.", storage=SqliteStorage(path), run_id="crashed").result.wait()


async def every_kind(storage: SqliteStorage) -> None:
    async def run(run_id: str, spec: AgentSpec, input: str, **options):
        return await run_agent(spec, input, storage=storage, run_id=run_id, **options).result

    for run_id, decision in {"approved": Approve(), "denied": Deny("It is too late.")}.items():
        spec = support("A17")
        [pending] = (await run(run_id, spec, "Order A17 arrived broken.")).pending
        await storage.aio.decide(run_id, {pending.call_id: decision}, by="on-call")
        await resume_agent(spec, run_id, storage=storage).result
    await run("cancelled", support("C3"), "Order C3 arrived broken.")
    await storage.aio.cancel_run("cancelled", by="on-call")
    lookup = call("find_order", order_id="Z0")
    await run("failed", agent("support", lookup, ModelError("The key was refused.")), "Find Z0.")
    await run(
        "quota", agent("support", lookup, lookup, quota=Quota(max_turns=2)), "Keep looking for Z0."
    )
    await run("markup", agent("support", call("read_review", order_id="A17"), MARKUP), MARKUP)

    team = {
        "tracker": agent("tracker", call("find_order", order_id="D8"), "It was delivered."),
        "clerk": support("B52", "clerk"),
    }
    tasks = [call("task", agent_type=name, prompt="See to your order.") for name in team]
    lead = agent("lead", tasks, "Both are settled.", subagents=list(team), tools=[])
    await run("team", lead, "Settle today's complaints.", agent_registry=static_registry(team))
    await run("waiting", support("E41"), "Order E41 arrived broken.")


async def main(path: Path, runs: int = 0, turns: int = 0, live: bool = False) -> None:
    logging.getLogger("drover").addHandler(logging.NullHandler())  # The failures are meant.
    with SqliteStorage(path) as storage:
        if runs:
            await fill(storage, runs)
        if turns:
            steps = [call("read_review", order_id=f"A{n}") for n in range(1, turns)]
            spec = agent("reader", *steps, "I have read them all.", delay=0)
            await run_agent(spec, "Read every review.", storage=storage, run_id="long").result
        await every_kind(storage)
        dying = multiprocessing.get_context("spawn").Process(target=crash, args=[path])
        dying.start()
        dying.join()
        print(f"Filled {path}.", flush=True)
        if live:
            steps = [[f"Order {n}.", call("find_order", order_id=f"L{n}")] for n in range(600)]
            spec = agent("auditor", *steps, "All are in order.", delay=1)
            await run_agent(spec, "Check every order.", storage=storage, run_id="live").result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("path", type=Path)
    parser.add_argument("--runs", type=int, default=0, help="add so many short runs")
    parser.add_argument("--turns", type=int, default=0, help="add the run 'long', of so many turns")
    parser.add_argument("--live", action="store_true", help="then keep the run 'live' going")
    options = parser.parse_args()
    if options.path.exists():
        parser.error(f"{options.path} exists already")
    asyncio.run(main(**vars(options)))
