"""The agents that plans are run on, here, on a host or by the command."""

import functools
import os
import random

from drover import AgentSpec, OpenAIChatModel, Quota, tool

# New in each process, with some of what JSON must escape.
_TEXT = "".join(random.choices('etaoin shrdlu cmfwyp etaoin shrdlu é"\n', k=1000))


def _lookup(number):
    async def look(query: str, chars: int, exact: bool = False) -> str:
        """Look something up."""
        return (query + _TEXT * (1 + chars // len(_TEXT)))[:chars]

    return tool(look, name=f"look_{number}")


class Registry:
    """`tools-N` has so many tools, and `lead` has `tools-1` as its subagent."""

    @staticmethod
    @functools.cache
    def resolve(agent_id):
        model = OpenAIChatModel("mock", base_url=os.environ["BENCH_PROVIDER"], api_key="sk-bench")
        spec = functools.partial(AgentSpec, id=agent_id, model=model, quota=Quota(max_turns=None))
        if agent_id == "lead":
            return spec(subagents=["tools-1"])
        return spec(tools=[_lookup(n) for n in range(int(agent_id.removeprefix("tools-")))])


registry = Registry()
