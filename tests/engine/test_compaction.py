"""Compaction: when it happens, what it keeps, and what it does when there is no summary."""

import json
import runpy
from pathlib import Path

import anyio
import pytest
from genai_prices.data import providers

from drover import (
    AgentSpec,
    Approve,
    Compaction,
    MemoryStorage,
    ModelError,
    ModelResponse,
    OpenAIChatModel,
    Quota,
    Text,
    Usage,
    resume_agent,
    run_agent,
    tool,
)
from drover.models.windows import context_window
from drover.testing import ScriptedModel, call

MOCK = runpy.run_path(str(Path(__file__).parents[1] / "models" / "mock_provider.py"))
WINDOW = 4000
TOO_LONG = ModelError("too long", context_exceeded=True)


def read(size: int):
    return "x" * size


@tool(needs_approval=True)
def send():
    return "sent"


class Reader(ScriptedModel):
    """Follows its script, counts tokens, and refuses what passes its window."""

    def __init__(self, script, summary="NOTES", window=WINDOW):
        super().__init__(self._reply)
        self.script, self.summary, self.window, self.summaries = iter(script), summary, window, 0

    def price(self, usage):
        return usage.total_tokens / 1000

    def _reply(self, request):
        tokens = sum(len(getattr(message, "content", "")) for message in request.messages) // 4
        if tokens > self.window:
            return TOO_LONG
        if request.tools:
            made = [c.call_id for m in request.messages if m.role == "assistant" for c in m.calls]
            assert made == [m.call_id for m in request.messages if m.role == "tool"]
            reply = next(self.script, "done")
        else:
            self.summaries += 1
            reply = self.summary(request) if callable(self.summary) else self.summary
        if not isinstance(reply, str | list):
            return reply
        return ModelResponse(
            [Text(reply)] if isinstance(reply, str) else reply, usage=Usage(tokens)
        )


def reads(times, size=1000, at_once=2):
    return [[call("read", size=size)] * at_once] * times


def spec_for(model, limit=WINDOW, **fields):
    fields = {"compaction": Compaction(context_tokens=limit)} | fields
    return AgentSpec(id="a", model=model, tools=[read, send], **fields)


def go(spec, input="Find the key.", **options):
    handle = run_agent(spec, input, **{"storage": MemoryStorage()} | options)
    return handle.result.wait(30), [e for e in handle.events if e.kind == "compaction"]


@pytest.mark.parametrize("limit", [WINDOW, None], ids=["near the limit", "when refused"])
@pytest.mark.parametrize("size", [300, 1000, 3000, 30_000])
def test_a_long_run_goes_on_with_its_request_and_every_call_beside_its_result(limit, size):
    result, compactions = go(spec_for(Reader(reads(30, size)), limit))
    assert (result.output, result.turns) == ("done", 31)
    assert compactions
    assert "NOTES" in result.messages[0].content
    assert result.messages[0].content.endswith("Find the key.")


def test_results_that_the_model_has_not_read_are_kept_if_they_leave_room():
    result, [_] = go(spec_for(Reader([*reads(4), *reads(1, 3000)])))
    assert [len(m.content) for m in result.messages if m.role == "tool"] == [3000, 3000]


def test_it_is_on_by_default_for_a_model_with_a_window_and_can_be_off():
    model = Reader(reads(10), window=10**6)
    model.context_window = WINDOW
    assert go(spec_for(model, compaction=True))[1]
    result, compactions = go(spec_for(Reader(reads(10)), compaction=False))
    assert (result.error.tag, compactions) == ("ModelError", [])


def test_neither_a_resume_nor_the_next_run_redoes_it_and_the_log_stays_whole():
    model, storage = Reader([*reads(7), [call("send")]]), MemoryStorage()
    spec = spec_for(model)
    paused, [_] = go(spec, storage=storage, conversation_id="c")
    summaries, decisions = model.summaries, {paused.pending[0].call_id: Approve()}
    done = resume_agent(spec, paused.run_id, storage=storage, decisions=decisions).result.wait()
    after, _ = go(spec, "Thanks.", storage=storage, conversation_id="c")
    assert (after.messages[:-2], model.summaries) == (done.messages, summaries)
    stored = storage.get_run(done.run_id)
    assert (len(stored.messages), stored.usage) == (1 + 7 * 3 + 2 + 1, done.usage)


@pytest.mark.parametrize(
    "summary",
    [
        ModelError("down"),
        RuntimeError(),
        TOO_LONG,
        " ",
        "y" * 20_000,
        [Text("Let me see."), call("read", size=1)],
        ModelResponse([Text("half")], "length"),
        ModelResponse([Text("no")], "refusal"),
    ],
    ids=range(8),
)
def test_a_bad_summary_replaces_nothing_and_the_run_still_ends(summary):
    model = Reader(reads(7), summary, window=10**6)
    result, compactions = go(spec_for(model))
    assert (result.output, len(result.messages), compactions) == ("done", 23, [])
    result, compactions = go(spec_for(Reader(reads(30), summary)))
    assert (result.error.message, compactions) == ("too long", [])


def test_a_provider_that_refuses_every_turn_ends_the_run():
    result, compactions = go(spec_for(Reader([*reads(5), *[TOO_LONG] * 99]), None))
    assert result.error.tag == "ModelError"
    assert 0 < len(compactions) <= 3


def test_input_that_takes_the_room_is_not_summarised():
    for size, status in [(14_000, "success"), (20_000, "error")]:
        model = Reader(reads(5, 10))
        assert (go(spec_for(model), "y" * size)[0].status, model.summaries) == (status, 0)


@pytest.mark.parametrize("limit", [WINDOW, None])
@pytest.mark.parametrize("stop", ["abort", "pause"])
def test_a_stop_cuts_a_summary_short(on_loop, stop, limit):
    async def main():
        async def hang(_):
            getattr(handle, stop)()
            await anyio.sleep_forever()

        model, storage = Reader(reads(10), hang), MemoryStorage()
        handle = run_agent(spec := spec_for(model, limit), "go", storage=storage)
        result = await handle.result
        assert result.status == {"abort": "cancelled", "pause": "paused"}[stop]
        assert result.messages[0].content == "go"
        if stop == "pause":
            model.summary = "NOTES"
            resumed = await resume_agent(spec, result.run_id, storage=storage).result
            assert (resumed.output, resumed.turns) == ("done", 11)

    on_loop(main)


@pytest.mark.parametrize("limit", [WINDOW, None])
def test_a_summary_costs_tokens_and_money_but_no_turn(limit):
    def spend(**quota):
        model = Reader(reads(1, 100_000))
        return go(spec_for(model, limit, quota=Quota(**quota)))[0], model.summaries

    result, _ = spend(max_turns=2)
    assert (result.status, result.usage.total_tokens > 50_000) == ("success", True)
    assert result.usage.cost_usd == pytest.approx(result.usage.total_tokens / 1000)
    for quota in ({"max_tokens": 1000}, {"max_cost_usd": 1}):
        result, summaries = spend(**quota)
        assert (result.status, summaries, result.usage.total_tokens > 1000) == ("quota", 1, True)


def test_a_summary_is_not_held_to_settings_for_answers():
    model = Reader(reads(7))
    go(spec_for(model, settings={"max_output_tokens": 20, "stop": ["\n"]}))
    asked = next(request.settings for request in model.requests if not request.tools)
    assert (asked.max_output_tokens > 400, asked.stop) == (True, None)


@pytest.fixture(scope="module")
def server():
    with MOCK["MockProvider"]() as server:
        yield server


def over_http(server, refusal, model="m", tokens=0):
    def says(finish, **delta):
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        usage = {"prompt_tokens": tokens, "completion_tokens": 1}
        return MOCK["sse"]({"choices": choices, "usage": usage}, "[DONE]")

    function = {"name": "read", "arguments": '{"size": 200000}'}
    first = says("tool_calls", tool_calls=[{"index": 0, "id": "w", "function": function}])
    server.reply(first, *refusal, says("stop", content="NOTES"))
    model = OpenAIChatModel(model, base_url=server.url, api_key="k")
    result, compactions = go(spec_for(model, None, settings={"max_retries": 0}))
    return result.status, len(compactions)


def refusal(status, message, **fields):
    body = {"error": {"message": message, **fields}}
    return [MOCK["Response"](json.dumps(body).encode(), status) if status else MOCK["sse"](body)]


OVERFLOWS = {
    "openai": (400, "This model's maximum context length is 128000 tokens."),
    "openai, in a stream": (0, "Your input exceeds the context window of this model."),
    "anthropic": (400, "prompt is too long: 213462 tokens > 200000 maximum"),
    "anthropic, with output": (400, "input length and `max_tokens` exceed context limit: 9 > 8"),
    "too many bytes": (413, "Request exceeds the maximum size"),
    "gemini": (400, "The input token count (9) exceeds the maximum number of tokens allowed (8)."),
    "bedrock": (400, "Input is too long for requested model."),
    "xai": (400, "This model's maximum prompt length is 131072 but the request contains 537812"),
    "groq": (400, "Please reduce the length of the messages or completion."),
    "mistral": (400, "Prompt contains 9 tokens, too large for model with 8 maximum context length"),
    "kimi": (400, "Your request exceeded model token limit: 262144"),
    "qwen": (400, "Range of input length should be [1, 129024]"),
    "llama.cpp": (400, "the request exceeds the available context size, try increasing it"),
    "vllm": (400, "The decoder prompt (length 9) is longer than the maximum model length of 8."),
    "ollama": (400, "prompt too long; exceeded max context length by 100 tokens"),
}


@pytest.mark.parametrize("name", OVERFLOWS)
def test_each_servers_word_for_too_long_leads_to_a_summary(server, name):
    assert over_http(server, refusal(*OVERFLOWS[name])) == ("success", 1)


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (429, "Too many tokens."),
        (0, "Too many tokens, please wait before trying again."),
        (413, "Request too large on tokens per minute (TPM): Limit 6000, Requested 9000"),
        (400, "max_tokens: 99999 > 64000, which is the maximum allowed number of output tokens"),
    ],
)
def test_other_talk_of_tokens_does_not(server, status, message):
    assert over_http(server, refusal(status, message)) == ("error", 0)
    assert len(server.requests) == 2


def test_a_hosted_model_is_compacted_near_its_window_by_the_providers_count(server):
    assert over_http(server, [], "gpt-4o", tokens=10_000) == ("success", 0)
    assert over_http(server, [], "gpt-4o", tokens=60_000) == ("success", 1)


def test_no_window_is_above_its_makers_or_far_below():
    makers = [p for p in providers if p.id in ("openai", "anthropic", "google")]
    listed = [(m.id, m.context_window) for p in makers for m in p.models if m.context_window]
    assert not [
        name for name, size in listed if not size * 0.45 <= (context_window(name) or size) <= size
    ]
