"""Small Chat Completions streams, and runs against them."""

import json

from mock_provider import sse

from drover import AgentSpec, OpenAIChatModel, run_agent

KEY = "sk-test-0123456789"


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def fragment(name=None, arguments=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def stream(*events, finish="stop"):
    return sse(*events, delta(finish), "[DONE]")


def says(text):
    return stream(delta(content=text))


def calls(name, arguments_json):
    return stream(fragment(name, arguments_json, index=0, id="w1"), finish="tool_calls")


def rich():
    return sse(
        delta(role="assistant", reasoning_content="Two "),
        delta(reasoning_content="looks."),
        json.dumps(delta(content="Voilà 😀"), ensure_ascii=False),
        fragment("look", '{"q":', index=0, id="w1"),
        fragment("look", '{"q":"b"}', index=1, id="w2"),
        fragment(None, '"a"}', index=0),
        delta("tool_calls"),
        {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5}},
        "[DONE]",
    )


def look(q: str):
    """Look it up."""
    return q


def model_at(provider, model="m", **options):
    return OpenAIChatModel(model, **{"base_url": f"{provider.url}/v1", "api_key": KEY} | options)


def start(model, input="go", history=None, attachments=(), **fields):
    spec = AgentSpec(id="a", model=model, **fields)
    return run_agent(spec, input, history=history, attachments=attachments)


def run(provider, *replies, **fields):
    provider.reply(*replies)
    return start(model_at(provider), **fields).result.wait()


def sent(provider, name="openai-chat:m", *replies, **fields):
    """The last body that a run sends to the preset and model that `name` gives."""
    preset, _, model = name.partition(":")
    provider.reply(*replies, says('{"value": 1}'))
    model = model_at(provider, model, preset=None if preset == "openai-chat" else preset)
    start(model, **fields).result.wait().unwrap()
    return provider.requests[-1].json
