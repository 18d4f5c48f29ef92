"""A tool asks for a database by type. A layer opens it for the run, and closes it afterwards.

Requires: drover-agents==0.1.0
Deployment class E: nothing outlives the process. The model is scripted, so this runs offline.

Prints:
    database opened
    database closed
    Order A17 is in locker 482.
"""

from collections.abc import AsyncIterator
from dataclasses import dataclass

import aiosqlite

from drover import AgentSpec, Layer, Service, Stack, ToolError, run_agent, tool
from drover.testing import ScriptedModel, call


@dataclass(frozen=True)
class Config:
    path: str


@Layer.of
async def database(config: Config) -> AsyncIterator[aiosqlite.Connection]:
    async with aiosqlite.connect(config.path) as db:
        await db.execute("CREATE TABLE orders AS SELECT 'A17' AS id, 482 AS locker")
        print("database opened")
        yield db
    print("database closed")


@tool(idempotent=True)
async def find_order(order_id: str, db: Service[aiosqlite.Connection]) -> str:
    """Look up one order."""
    async with db.execute("SELECT locker FROM orders WHERE id = ?", [order_id]) as rows:
        row = await rows.fetchone()
    if row is None:
        raise ToolError(f"There is no order {order_id}.")
    return f"Order {order_id} is in locker {row[0]}."


model = ScriptedModel(
    [call("find_order", order_id="A17"), lambda request: request.messages[-1].content]
)
spec = AgentSpec(id="shop", model=model, tools=[find_order])
stack = Stack().add(Layer.value(Config, Config(":memory:"))).add(database)

print(run_agent(spec, "Where is order A17?", services=stack).result.wait().unwrap())
