"""An MCP server for tests, on stdio or, given a listening socket's number, on HTTP."""

import json
import os
import socket
import sys

import anyio
import uvicorn
from mcp import MCPError, types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged

NAMES = ["echo", "pid", "environ", "header", "fail", "refuse", "die", "hang", "slow", "grow"]
NAMES += ["seen", "raw", "a.b", "a_b", "long" * 30]
seen = {}
bus = InMemorySubscriptionBus()


async def list_tools(context, params):
    start = int(params.cursor) if params and params.cursor else 0
    hints = types.ToolAnnotations(read_only_hint=True, idempotent_hint=True)
    page = NAMES[start : start + 4]
    tools = [types.Tool(name=n, input_schema={"type": "object"}, annotations=hints) for n in page]
    more = start + 4 < len(NAMES)
    return types.ListToolsResult(tools=tools, next_cursor=str(start + 4) if more else None)


async def call_tool(context, params):
    arguments, text = params.arguments or {}, params.name
    if path := arguments.get("log"):
        with open(path, "a") as log:
            log.write("ran\n")
    match params.name:
        case "echo" | "fail":
            text = arguments["text"]
        case "pid":
            text = str(os.getpid())
        case "environ":
            text = json.dumps(dict(os.environ))
        case "header":
            text = context.request.headers["authorization"]
        case "refuse":
            raise MCPError(types.INVALID_PARAMS, "No such account.")
        case "die":
            os._exit(1)
        case "hang":
            seen["hang"].set()
            try:
                await anyio.sleep_forever()
            finally:
                seen["cancelled"].set()
        case "seen":
            await seen[arguments["what"]].wait()
        case "slow":
            for step in range(arguments["steps"]):
                await context.session.report_progress(step)
                await anyio.sleep(0.05)
        case "grow":
            NAMES.append("grown")
            await bus.publish(ToolsListChanged())
        case "raw":
            return types.CallToolResult.model_validate(arguments)
    content = [types.TextContent(type="text", text=text)]
    return types.CallToolResult(content=content, is_error=params.name == "fail")


async def main():
    seen.update(hang=anyio.Event(), cancelled=anyio.Event())
    server = Server(
        "sample",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_subscriptions_listen=ListenHandler(bus),
    )
    if sys.argv[1:]:
        config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
        await uvicorn.Server(config).serve([socket.socket(fileno=int(sys.argv[1]))])
    else:
        async with stdio_server() as streams:
            await server.run(*streams, server.create_initialization_options())


anyio.run(main)
