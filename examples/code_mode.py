"""One program reads forty invoices and sends reminders. It has a bug, and nobody gets two.

Requires: drover-agents[codemode]==0.1.0
Deployment class E. The model is scripted, so this runs offline.

Prints:
    Line 6: KeyError: amount
    reminded: ['c13', 'c26', 'c39']
    3 requests to the model
"""

from pydantic import BaseModel

from drover import AgentSpec, code_mode, run_agent, tool
from drover.codemode import MontyExecutor
from drover.testing import ScriptedModel, call


class Invoice(BaseModel):
    customer: str
    cents: int
    is_overdue: bool


reminded: list[str] = []


@tool(idempotent=True)
async def get_invoice(number: int) -> Invoice:
    """Look up one invoice."""
    return Invoice(customer=f"c{number}", cents=100 * number, is_overdue=number % 13 == 0)


async def remind(customer: str) -> None:
    """Send a customer a reminder."""
    reminded.append(customer)


PROGRAM = """\
import asyncio
invoices = await asyncio.gather(*[get_invoice(number=n) for n in range(1, 41)])
overdue = [invoice for invoice in invoices if invoice["is_overdue"]]
for invoice in overdue:
    await remind(customer=invoice["customer"])
sum(invoice["amount"] for invoice in overdue)
"""

model = ScriptedModel(
    [
        call("run_code", code=PROGRAM),
        call("run_code", code=PROGRAM.replace("amount", "cents")),
        "Three customers owe $78, and have been reminded.",
    ]
)
spec = AgentSpec(
    id="collector",
    model=model,
    tools=[code_mode([get_invoice, remind], executor=MontyExecutor())],
)

handle = run_agent(spec, "Chase the overdue invoices among the first forty.")
for event in handle.events:
    if event.kind == "tool_call_end" and event.is_error:
        print(event.output.splitlines()[0])
print("reminded:", reminded)
print(handle.result.wait().turns, "requests to the model")
