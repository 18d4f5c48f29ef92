"""A task of 50 calls with and without Code Mode, against a loopback mock in another process."""

import asyncio
import json
import statistics
import time

import chat_streams as chat
from pydantic import BaseModel

from drover import AgentSpec, CodeLimits, Quota, code_mode, run_agent, tool
from drover.codemode import MontyExecutor
from drover.testing import ScriptedModel, call
from tests.bench.provider import InTurn, provider

CALLS = 50
SAMPLES = 9
MANY = 5000
IN_TURN = "sum([(await get_order(n))['cents'] for n in range(%d)])"
AT_ONCE = """import asyncio
sum(o['cents'] for o in await asyncio.gather(*[get_order(n) for n in range(%d)]))"""


class Order(BaseModel):
    cents: int
    notes: str


@tool(idempotent=True)
async def get_order(number: int) -> Order:
    """Look up one order."""
    return Order(cents=number, notes="x" * 1000)


def calling(name: str, *arguments: dict) -> bytes:
    calls = [
        chat.fragment(name, json.dumps(a), index=n, id=f"w{n}") for n, a in enumerate(arguments)
    ]
    return chat.stream(*calls, finish="tool_calls")


async def timed(spec: AgentSpec, calls: int) -> tuple[float, int]:
    """The milliseconds and the requests of one run, in which so many calls must succeed."""
    started = time.perf_counter()
    handle = run_agent(spec, "Add up the orders.")
    result = await handle.result
    ms = (time.perf_counter() - started) * 1000
    ends = [event async for event in handle.events if event.kind == "tool_call_end"]
    assert result.unwrap() and not any(end.is_error for end in ends)
    assert sum(end.tool_name == "get_order" for end in ends) == calls
    return ms, result.turns


async def task(name: str, offered, replies: list[bytes]) -> None:
    with provider(InTurn([body] for body in [*replies, chat.says("Done.")])) as served:
        model = chat.model_at(served)
        spec = AgentSpec(id="bench", model=model, tools=[offered], quota=Quota(max_turns=None))
        times, requests = zip(*[await timed(spec, CALLS) for _ in range(SAMPLES)], strict=True)
    sent = served.received.value // SAMPLES
    print(f"{name:26} {requests[0]:3} requests {sent:10,} bytes {statistics.median(times):7.1f} ms")


async def main() -> None:
    run_code = code_mode([get_order], executor=MontyExecutor(), limits=CodeLimits(calls=MANY))

    async def scripted(*replies, calls: int = 0) -> float:
        spec = AgentSpec(id="bench", model=ScriptedModel([*replies, "Done."]), tools=[run_code])
        return (await timed(spec, calls))[0]

    await scripted()  # So that the first pass is not charged for the first run.
    cold, *warm = [await scripted(call("run_code", code="1")) for _ in range(1 + 50)]
    print(f"A run of one empty pass: cold {cold:.1f} ms, warm {statistics.median(warm):.1f} ms")
    for name, code in ("one after another", IN_TURN), ("all at once", AT_ONCE):
        for n in CALLS, MANY:
            times = [await scripted(call("run_code", code=code % n), calls=n) for _ in range(3)]
            print(f"{n:5} calls, {name:18} {statistics.median(times) / n:.2f} ms each")
    orders = [{"number": n} for n in range(CALLS)]
    await task("Tools, one call a turn", get_order, [calling("get_order", o) for o in orders])
    await task("Tools, all in one turn", get_order, [calling("get_order", *orders)])
    await task(
        "Code, one after another", run_code, [calling("run_code", {"code": IN_TURN % CALLS})]
    )
    await task("Code, all at once", run_code, [calling("run_code", {"code": AT_ONCE % CALLS})])


if __name__ == "__main__":
    asyncio.run(main())
