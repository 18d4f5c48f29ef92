"""Small Gemini streams, and runs against them."""

import json

from mock_provider import sse

from drover import AgentSpec, GeminiModel, run_agent

KEY = "AIza-test-0123456789"


def chunk(*parts, finish=None, **fields):
    candidate = {"content": {"role": "model", "parts": list(parts)}, **fields}
    return {"candidates": [candidate | ({"finishReason": finish} if finish else {})]}


def call(name, signature=None, id=None, **args):
    part = {"functionCall": ({"id": id} if id else {}) | {"name": name, "args": args}}
    return signed(part, signature) if signature else part


def signed(part, signature):
    return {**part, "thoughtSignature": signature}


def counts(**tokens):
    return {"usageMetadata": {f"{kind}TokenCount": n for kind, n in tokens.items()}}


def stream(*parts, finish="STOP"):
    """A chunk for each part."""
    return sse(*map(chunk, parts), chunk(finish=finish) | counts(prompt=3, candidates=2))


def says(text):
    return stream({"text": text})


def calls(name, arguments_json):
    part = {"functionCall": {"name": name, "args": json.loads(arguments_json)}}
    return stream(signed(part, "c2ln"))


def rich():
    parts = [
        {"text": "Let me ", "thought": True},
        {"text": "think.", "thought": True},
        {"text": "é😀"},
        {"text": "\u2028日本"},
        call("look", "c2ln", id="w1", q="a"),
        call("look", id="w2", q="é"),
    ]
    events = [*map(chunk, parts), chunk(finish="STOP"), counts(prompt=3, candidates=2, thoughts=4)]
    return sse(*(json.dumps(event, ensure_ascii=False) for event in events))


def model_at(provider, model="m", **options):
    return GeminiModel(model, **{"base_url": provider.url, "api_key": KEY} | options)


def run(provider, *replies, model="m", input="go", history=None, attachments=(), **fields):
    provider.reply(*replies)
    spec = AgentSpec(id="a", model=model_at(provider, model), **fields)
    return run_agent(spec, input, history=history, attachments=attachments).result.wait()


def look(q: str = ""):
    """Look it up."""
    return q.upper()
