"""CPU per turn and per delta for each protocol, against a loopback mock in another process."""

import asyncio
import json
import statistics
import time

import anthropic_streams
import chat_streams
import gemini_streams
import responses_streams

from drover import AgentSpec, Quota, run_agent
from tests.bench.provider import InTurn, provider

PROTOCOLS = {
    "chat": chat_streams,
    "responses": responses_streams,
    "anthropic": anthropic_streams,
    "gemini": gemini_streams,
}
DELTAS = 5000
SAMPLES = 9


def repeated(body: bytes, marker: bytes, times: int) -> list[bytes]:
    """The events of a stream, in which the first that has `marker` comes many times."""
    events = [event + b"\n\n" for event in body.split(b"\n\n")[:-1]]
    first = next(n for n, event in enumerate(events) if marker in event)
    return events[:first] + [events[first]] * times + events[first + 1 :]


def in_fragments(protocol, arguments: str) -> list[bytes]:
    """A call whose arguments come 100 characters at a time. Gemini always sends a call whole."""
    pieces = [arguments[start : start + 100] for start in range(0, len(arguments), 100)]
    if protocol is chat_streams:
        rest = (protocol.fragment(None, piece, index=0) for piece in pieces)
        opening = protocol.fragment("look", "", index=0, id="w1")
        body = protocol.stream(opening, *rest, finish="tool_calls")
    elif protocol is anthropic_streams:
        body = protocol.stream(protocol.tool_use("look", *pieces), stop="tool_use")
    elif protocol is responses_streams:
        added, _, *done = protocol.events_of(item := protocol.call("look", arguments))
        deltas = (protocol.event("function_call_arguments.delta", delta=p) for p in pieces)
        body = protocol.sse(added, *deltas, *done, protocol.end(item))
    else:
        body = protocol.calls("look", arguments)
    return repeated(body, b"", 1)


def workloads(protocol) -> dict[str, tuple[list[list[bytes]], float]]:
    """The replies of one run, each as HTTP chunks, and what to divide its CPU time by."""
    small, done = [protocol.calls("look", '{"q":"a"}')], [protocol.says("ok")]
    deltas = repeated(protocol.says(" herd"), b" herd", DELTAS)
    large = json.dumps({"q": "a line\n" * 131_072})
    return {
        "10 turns, ms a turn": ([small] * 10 + [done], 11),
        "200 turns, ms a turn": ([small] * 200 + [done], 201),
        "5,000 deltas, us a delta": ([deltas], DELTAS / 1000),
        "1 MB argument, streamed, ms": ([in_fragments(protocol, large), done], 1),
        "1 MB argument, whole, ms": ([[protocol.calls("look", large)], done], 1),
    }


async def look(q: str) -> str:
    return "x" * 1024


async def cpu_ms(protocol, replies: list[list[bytes]]) -> float:
    samples = []
    with provider(InTurn(replies)) as served:
        model = protocol.model_at(served)
        spec = AgentSpec(id="bench", model=model, tools=[look], quota=Quota(max_turns=None))
        for _ in range(SAMPLES):
            started = time.process_time()
            handle = run_agent(spec, "go")
            kinds = [event.kind async for event in handle.events]
            samples.append(time.process_time() - started)
            assert (await handle.result).unwrap() and kinds.count("turn_start") == len(replies)
    return statistics.median(samples) * 1000


async def main() -> None:
    print(f"{'':28}", *(f"{name:>16}" for name in PROTOCOLS))
    plans = [workloads(protocol) for protocol in PROTOCOLS.values()]
    for name in plans[0]:
        costs = [
            await cpu_ms(protocol, plan[name][0]) / plan[name][1]
            for protocol, plan in zip(PROTOCOLS.values(), plans, strict=True)
        ]
        print(f"{name:28}", *(f"{cost:8.2f} ({cost / costs[0]:.2f}x)" for cost in costs))


if __name__ == "__main__":
    asyncio.run(main())
