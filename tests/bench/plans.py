"""A model that follows the plan in a run's input, so that one provider serves every workload."""

import asyncio
import contextlib
import functools
import json
import os
import random
from typing import NamedTuple

from tests.bench.provider import chunked, provider

ANSWER_ENDS = "Done."


class Plan(NamedTuple):
    """`steps` turns of `calls` calls each, and then an answer in `deltas` pieces."""

    steps: int = 0
    calls: int = 1
    result_chars: int = 1024
    delegates: bool = False
    deltas: int = 1
    latency_ms: int = 0

    @property
    def input(self):
        return f"Plan {json.dumps(self)}"

    @property
    def turns(self):
        """With those of subagents."""
        return self.steps + 1 + (self.steps * self.calls * _SUBTASK.turns if self.delegates else 0)

    def check(self, status, turns, text):
        assert (status, turns) == ("success", self.turns), (status, turns, text[-200:])
        assert text.endswith(ANSWER_ENDS) and len(text.split()) == self.deltas


_SUBTASK = Plan(steps=1)


@contextlib.contextmanager
def following_plans():
    """Serves the agents of this process, and of those that it starts."""
    with provider(_follow) as served:
        os.environ["BENCH_PROVIDER"] = served.url
        yield


async def _follow(body):
    """Searches the request and does not parse it, since the provider shares the machine."""
    asked = body.rindex(b'"role":"user"')
    start = body.index(b"Plan [", asked) + len(b"Plan ")
    plan = Plan(*json.loads(body[start : body.index(b"]", start) + 1]))
    if plan.latency_ms:
        await asyncio.sleep(plan.latency_ms / 1000)
    step = body.count(b'"role":"assistant"', asked)
    return _calls(plan, step) if step < plan.steps else _answer(plan.deltas)


@functools.cache
def _calls(plan, step):
    def function(n):
        if plan.delegates:
            task = {"agent_type": "tools-1", "prompt": _SUBTASK.input}
            return {"name": "task", "arguments": json.dumps(task)}
        arguments = {"query": f"{step}.{n}", "chars": plan.result_chars}
        return {"name": "look_0", "arguments": json.dumps(arguments)}

    calls = [{"index": n, "id": f"w{step}_{n}", "function": function(n)} for n in range(plan.calls)]
    return _stream([{"tool_calls": [call]} for call in calls], "tool_calls")


@functools.cache
def _answer(deltas):
    words = ["".join(random.choices("etaoinshrdlué", k=4)) + " " for _ in range(deltas - 1)]
    return _stream([{"content": word} for word in [*words, ANSWER_ENDS]], "stop")


def _stream(deltas, finish):
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": finish}]
    about = {"id": "chatcmpl-bench", "object": "chat.completion.chunk", "model": "mock"}
    events = [about | {"choices": [{"index": 0} | choice]} for choice in choices]
    events.append(about | {"choices": [], "usage": {"prompt_tokens": 90, "completion_tokens": 9}})
    return chunked(f"data: {data}\n\n".encode() for data in [*map(json.dumps, events), "[DONE]"])
