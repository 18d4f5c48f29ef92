"""A Chat Completions provider on loopback that stalls, drops connections and answers 429.

The last user message names the tool to call. Once that has a result, the reply is text.
"""

import asyncio
import collections
import contextlib
import json
import random

from aiohttp import web

FAULTS = {
    "429": 3,
    "drop before": 0.5,
    "drop within": 0.5,
    "stall before": 0.5,
    "stall within": 0.5,
}
ARGUMENTS = {"task": {"agent_type": "helper", "prompt": "look"}}
ANSWER = "All is well. " * 4

served = collections.Counter()
dice = random.Random(0)


def event(finish=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return f"data: {json.dumps({'choices': [choice]})}\n\n".encode()


def reply_to(messages):
    name = messages[-1]["content"]
    if messages[-1]["role"] == "tool" or name == "talk":
        return [*(event(content=f"{word} ") for word in ANSWER.split()), event("stop")]
    function = {"name": name, "arguments": json.dumps(ARGUMENTS.get(name, {}))}
    call = {"index": 0, "id": f"call_{dice.getrandbits(64):x}", "function": function}
    return [event(tool_calls=[call]), event("tool_calls")]


async def complete(request):
    first, *rest = reply_to((await request.json())["messages"])
    [fate] = dice.choices([*FAULTS, "whole"], [*FAULTS.values(), 100 - sum(FAULTS.values())])
    served[fate] += 1
    if fate == "429":
        return web.Response(status=429, headers={"retry-after-ms": "20"})
    if fate == "whole":
        body = b"".join([first, *rest, b"data: [DONE]\n\n"])
        return web.Response(body=body, content_type="text/event-stream")
    if fate.endswith("within"):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        with contextlib.suppress(ConnectionError):  # The run may have been aborted by now.
            await response.prepare(request)
            await response.write(first)
    if fate.startswith("drop") and request.transport:
        request.transport.close()
    return await asyncio.Future()  # Cancelled when the connection has gone.


async def tally(request):
    return web.json_response(served)


def provide(listener):
    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", complete), web.get("/served", tally)])
    web.run_app(app, sock=listener, handler_cancellation=True, print=None)
