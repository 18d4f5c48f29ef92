"""The client for the official MCP conformance suite: a run that calls each of a server's tools.

The suite needs Node 24. Its servers listen on every interface, so run it under `unshare -n`,
with loopback up:

    conformance client --command "python scripts/mcp_conformance_client.py" --scenario tools_call
"""

import sys

from drover import AgentSpec, ModelRequest, run_agent
from drover.mcp import HttpServer, McpRuntime
from drover.testing import Reply, ScriptedModel, call


def call_each_tool(request: ModelRequest) -> Reply:
    results = [message.content for message in request.messages if message.role == "tool"]
    if len(results) == len(request.tools):
        return "\n".join(["Done.", *results])
    tool = request.tools[len(results)]
    return call(tool.name, **dict.fromkeys(tool.parameters.get("required", ()), 2))


if __name__ == "__main__":
    spec = AgentSpec(id="conformance", model=ScriptedModel(call_each_tool), mcp_servers=["suite"])
    with McpRuntime({"suite": HttpServer(sys.argv[-1], idle_timeout=10)}) as runtime:
        print(run_agent(spec, "Call each tool.", mcp_runtime=runtime).result.wait().unwrap())
