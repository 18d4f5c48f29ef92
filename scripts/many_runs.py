"""Filling a storage with many finished runs, quickly."""

import asyncio

from drover import AgentSpec, Quota, Storage, run_agent, tool
from drover.testing import ScriptedModel, call
from drover_effect import Batch, Claim, Submission, Tail, mint


def agent(calls: int, needs_approval: bool = False) -> AgentSpec:
    @tool(needs_approval=needs_approval)
    async def step() -> str:
        """Take a step."""
        return "A result of some sixty characters, as a small tool might give."

    def reply(request):
        made = [message.role for message in reversed(request.messages)].index("user") // 2
        return call("step") if made < calls else "done"

    quota = Quota(max_turns=calls + 1)
    return AgentSpec(id="scale", model=ScriptedModel(reply), tools=[step], quota=quota)


async def start(storage: Storage, body: bytes, status: str) -> tuple[Claim, Batch]:
    claim, batch = Claim(mint("run"), mint("conversation")), Batch.of(Tail(), body, status)
    submission = Submission(claim.run_id, claim.conversation_id, "scale")
    await storage.ports.ledger.start(submission, claim, batch)
    return claim, batch


async def fill(storage: Storage, runs: int) -> None:
    """Copies of one real run, as one entry each. The oldest five count as errors."""
    await run_agent(agent(1), "go", storage=storage, conversation_id="sample").result
    entries = await storage.ports.store.export("sample")
    body = b"[%s]" % b",".join(entry.body[1:-1] for entry in entries)
    for first in range(1, runs, 500):
        numbers = range(first, min(first + 500, runs))
        await asyncio.gather(
            *(start(storage, body, "success" if n > 5 else "error") for n in numbers)
        )
