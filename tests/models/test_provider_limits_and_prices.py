"""What holds for a provider as a whole: its limit on requests, and its prices."""

import subprocess
import sys
import threading

import anyio
import pytest
from chat_streams import delta, model_at, says, start, stream
from mock_provider import Response

from drover import ConfigError, OpenAIChatModel, Quota, limit_concurrency


@pytest.fixture
def one_at_a_time():
    limit_concurrency("openai", 1)
    yield
    limit_concurrency("openai", None)


def test_a_limit_holds_across_threads_and_loops(provider, one_at_a_time):
    inside, peaks, outputs = [], [], []

    def answer(request):
        inside.append(request)
        threading.Event().wait(0.01)
        peaks.append(len(inside))
        inside.remove(request)
        return says("ok")

    async def ask():
        handles = [start(model_at(provider)) for _ in range(3)]
        outputs.extend([(await handle.result).output for handle in handles])

    provider.reply(answer)
    threads = [
        threading.Thread(target=anyio.run, args=[ask], kwargs={"backend": backend})
        for backend in ("asyncio", "asyncio", "trio")
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (outputs, max(peaks)) == (["ok"] * 9, 1)


def test_aborted_runs_give_up_their_places(provider, one_at_a_time):
    provider.reply(Response(says("half")[:-60], then="hang"), says("ok"))
    first = start(model_at(provider))
    next(event for event in first.events if event.kind == "assistant_delta")
    waiting, last = start(model_at(provider)), start(model_at(provider))
    next(event for event in waiting.events if event.kind == "turn_start")
    waiting.abort()
    assert waiting.result.wait().status == "cancelled"
    first.abort()
    assert (last.result.wait().output, len(provider.requests)) == ("ok", 2)


@pytest.mark.parametrize("arguments", [("nowhere", 1), ("openai", 0), ("openai", 1.5)])
def test_a_malformed_limit_is_refused(arguments):
    with pytest.raises(ConfigError):
        limit_concurrency(*arguments)


def test_a_listed_model_has_a_cost_and_cached_input_costs_less(provider):
    def cost(cached):
        counts = {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": cached}}
        provider.reply(stream(delta(content="ok"), {"usage": counts | {"completion_tokens": 10}}))
        model = OpenAIChatModel("gpt-4o", base_url=provider.url)
        return start(model, quota=Quota(max_cost_usd=1)).result.wait().usage.cost_usd

    assert 0 < cost(900) < cost(0) < 0.1


def test_under_max_cost_an_unlisted_model_is_refused_before_any_request(provider):
    result = start(model_at(provider), quota=Quota(max_cost_usd=1)).result.wait()
    assert (result.error.tag, provider.requests) == ("ConfigError", [])


def test_a_script_that_reads_no_cost_loads_no_prices_and_exits_quietly(provider):
    provider.reply(stream(delta(content="ok"), {"usage": {"prompt_tokens": 9}}))
    script = f"""
import os, sys
from drover import AgentSpec, OpenAIChatModel, run_agent
spec = AgentSpec(id="a", model=OpenAIChatModel("gpt-4o", base_url={provider.url!r}))
run_agent(spec, "go").result.wait()
if os.fork() == 0:
    sys.exit(run_agent(spec, "go").result.wait().output != "ok")
result = run_agent(spec, "go").result.wait() if os.wait()[1] == 0 else None
print(result.output, "genai_prices" in sys.modules, result.usage.cost_usd > 0)
"""
    command = [
        sys.executable,
        "-W",
        "always::ResourceWarning",
        "-W",
        "ignore:This process",
        "-c",
        script,
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == ("ok False True\n", "")


@pytest.mark.integration
def test_a_stored_run_loads_the_prices_off_the_event_loop(provider):
    provider.reply(stream(delta(content="ok"), {"usage": {"prompt_tokens": 9}}))
    script = f"""
import asyncio, sys, threading
from drover import AgentSpec, MemoryStorage, OpenAIChatModel, run_agent
on_loop = set()
def note(event, arguments):
    if event == "import" and arguments[0].startswith("genai_prices"):
        on_loop.add(threading.current_thread() is threading.main_thread())
sys.addaudithook(note)
async def main():
    spec = AgentSpec(id="a", model=OpenAIChatModel("gpt-4o", base_url={provider.url!r}))
    result = await run_agent(spec, "go", storage=MemoryStorage()).result
    print(result.usage.cost_usd > 0, on_loop)
asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("True {False}\n", "")
