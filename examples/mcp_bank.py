"""An agent that uses an MCP server's tools, one of which needs approval.

Requires: drover-agents[mcp]==0.1.0
Deployment class E: nothing outlives the process. The model is scripted, and the server is this
file run with `serve`, so this runs offline.

Prints:
    approving bank__pay {'to': 'ACME', 'cents': 2500}
    9000 cents
    Paid 2500 cents to ACME.
    The invoice is paid.
"""

import sys

from drover import AgentSpec, Approve, Decision, PendingCall, run_agent
from drover.mcp import McpRuntime, StdioServer
from drover.testing import ScriptedModel, call


def serve() -> None:
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("bank")

    @server.tool()
    def balance() -> str:
        """What the account holds."""
        return "9000 cents"

    @server.tool()
    def pay(to: str, cents: int) -> str:
        """Send money."""
        return f"Paid {cents} cents to {to}."

    server.run()


def approve(pending: PendingCall) -> Decision:
    print("approving", pending.tool_name, pending.input)
    return Approve()


def main() -> None:
    bank = StdioServer(
        sys.executable, [__file__, "serve"], idempotent=["balance"], needs_approval=["pay"]
    )
    model = ScriptedModel(
        [call("bank__balance"), call("bank__pay", to="ACME", cents=2500), "The invoice is paid."]
    )
    spec = AgentSpec(id="clerk", model=model, mcp_servers=["bank"])
    with McpRuntime({"bank": bank}) as runtime:
        result = run_agent(
            spec, "Pay ACME.", mcp_runtime=runtime, on_approval=approve
        ).result.wait()
    for message in result.messages:
        if message.role == "tool":
            print(message.content)
    print(result.unwrap())


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["serve"] else main()
