"""Time runs that read many files: with 500 skills, and with a search of 20,000 files."""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from drover import AgentSpec, run_agent
from drover.skills import SkillRegistry
from drover.testing import ScriptedModel, call
from drover.tools import grep

LINE = "A line of text that is not searched for.\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


async def report(name, start, at_once=1, rounds=5):
    samples = []
    for _ in range(rounds):
        began = time.perf_counter()
        results = [await handle.result for handle in [start() for _ in range(at_once)]]
        samples.append(time.perf_counter() - began)
        assert all("needle" in result.unwrap() for result in results)
    print(f"{name:36}{statistics.median(samples) * 1000:8.1f} ms")


async def skills(folder):
    for n in range(500):
        head = f"---\nname: skill-{n}\ndescription: Finds needle {n}.\n---\n"
        write(folder / f"skill-{n}" / "SKILL.md", head + LINE * 122)
    model = ScriptedModel(lambda request: (request.system_prompt or "")[-200:] or "None.")
    await run_agent(AgentSpec(id="plain", model=model), "Go.").result  # Imports the rest.
    spec, registry = AgentSpec(id="skilled", model=model, skills=["*"]), SkillRegistry(folder)

    def start():
        return run_agent(spec, "Go.", skills=registry)

    await report("The first run with skills", start, rounds=1)
    await report("A later one", start)
    await report("200 later ones at once", start, at_once=200)


async def search(folder):
    for n in range(20_000):
        write(folder / str(n // 100) / f"{n}.txt", LINE * 93 + "needle" * (n == 12_345))

    def start():
        replies = [call("grep", pattern="needle"), lambda request: request.messages[-1].content]
        spec = AgentSpec(id="searcher", model=ScriptedModel(replies), tools=[grep])
        return run_agent(spec, "Go.", cwd=folder)

    await report("One grep over 20,000 files", start)


if __name__ == "__main__":
    for measure in skills, search:
        with tempfile.TemporaryDirectory() as temporary:
            asyncio.run(measure(Path(temporary)))
