"""What runs inside workerd to try its loops and its HTTP."""

import asyncio
import gc
import json
import logging
import os
import sys
from collections import defaultdict

import anyio
import httpx
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from drover import AgentSpec, OpenAIChatModel, SkillRegistry, run_agent
from drover.cloudflare.platform.asgi import respond
from drover.cloudflare.platform.fetch import FetchTransport
from drover.cloudflare.platform.interop import abort
from drover.cloudflare.platform.loop import ContextLoop
from drover.concurrency.notifier import Notifier
from drover.testing import ScriptedModel, call

flags, raised = defaultdict(bool), Notifier()


def _raise(flag):
    flags[flag] = True
    raised.notify()


async def _until(flag):
    await raised.wait(lambda: flags[flag])


async def set_flag(here, flag):
    _raise(flag)


async def wait_for(here, flag):
    """Then it does I/O, which only works if it was woken in its own context."""
    _raise(f"waiting for {flag}")
    with anyio.fail_after(30):
        await _until(flag)
    return here.ctx.storage.sql.exec("SELECT 1 AS n").one().n


async def crash(here):
    try:
        await abort(here.ctx, "On purpose.")
    finally:
        logging.error("Last words")
        _raise("unwound")


async def kill_interpreter(here):
    os.abort()


async def stray_exit(here):
    asyncio.get_running_loop().call_soon(sys.exit)
    await asyncio.sleep(0.01)
    return "went on"


async def deep_json(here):
    try:
        json.loads("[" * 1_000_000)
    except RecursionError:
        return "refused"


async def loops(here):
    gc.collect()
    return sum(isinstance(x, ContextLoop) and not x.is_closed() for x in gc.get_objects())


async def spin(here):
    """A task that is always ready must not keep a promise from settling."""
    answer = asyncio.ensure_future(here.ctx.storage.getAlarm())
    while not answer.done():
        await asyncio.sleep(0)
    return await asyncio.to_thread(len, "four")


async def variable(here, name):
    return os.environ.get(name)


async def get(here, url):
    async with httpx.AsyncClient(transport=FetchTransport(), timeout=2) as client:
        try:
            response = await client.get(url)
        except httpx.HTTPError as error:
            return type(error).__name__
    return response.status_code, response.text


async def abort_at_first_delta(here, url):
    handle = run_agent(AgentSpec(id="a", model=OpenAIChatModel("m", base_url=url)), "Hi.")
    async for event in handle.events:
        if event.kind == "assistant_delta":
            handle.abort()
    return (await handle.result).status


async def use_skill(here):
    os.makedirs("/tmp/skills/greet")
    with open("/tmp/skills/greet/SKILL.md", "w") as file:
        file.write("---\nname: greet\ndescription: Greets warmly.\n---\nSay hello.")

    def add(a: int, b: int) -> int:
        return a + b

    model = ScriptedModel([call("add", a=1, b=2), "Done."])
    spec = AgentSpec(id="a", model=model, tools=[add], skills=["greet"])
    result = await run_agent(spec, "Hi.", skills=SkillRegistry("/tmp/skills")).result
    return result.unwrap(), result.messages[2].content


async def echo(here):
    async def app(scope, receive, send):
        request = Request(scope, receive)
        headers = {"x-path": scope["path"].encode().hex(), "x-query": request.query_params["q"]}
        await Response(await request.body(), 201, headers)(scope, receive, send)

    return await respond(app, here.request)


async def stream(here, then):
    async def parts():
        try:
            yield "first\n"
            await _until(f"{then} may go on")
            if then == "fail":
                raise RuntimeError
            yield "second\n"
            while then == "forever":
                yield "more\n"
                await anyio.sleep(0.01)
        finally:
            _raise(f"{then} ended")

    return await respond(StreamingResponse(parts()), here.request)


async def failing_app(here):
    async def app(scope, receive, send):
        raise RuntimeError("hunter2")

    return await respond(app, here.request)


PROBES = globals()
