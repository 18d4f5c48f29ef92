"""Small Chat Completions streams, and runs against them."""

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


def model_at(provider, **options):
    return OpenAIChatModel("m", **{"base_url": f"{provider.url}/v1", "api_key": KEY} | options)


def start(model, input="go", history=None, **fields):
    return run_agent(AgentSpec(id="a", model=model, **fields), input, history=history)


def run(provider, *replies, **fields):
    provider.reply(*replies)
    return start(model_at(provider), **fields).result.wait()
