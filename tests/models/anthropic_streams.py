"""Small Anthropic Messages streams, and runs against them."""

import json

from drover import AgentSpec, AnthropicModel, run_agent

KEY = "sk-ant-test-0123456789"


def framed(*events):
    lines = (f"event: {e['type']}\ndata: {json.dumps(e, ensure_ascii=False)}\n\n" for e in events)
    return "".join(lines).encode()


def text(*pieces):
    """A block is its start, and then its deltas."""
    return [{"type": "text", "text": ""}, *({"type": "text_delta", "text": p} for p in pieces)]


def thinking(thought="hm", signature="c2ln"):
    return [
        {"type": "thinking", "thinking": "", "signature": ""},
        {"type": "thinking_delta", "thinking": thought},
        {"type": "signature_delta", "signature": signature},
    ]


def tool_use(name, *pieces, id="toolu_1", type="tool_use"):
    deltas = ({"type": "input_json_delta", "partial_json": piece} for piece in pieces)
    return [{"type": type, "id": id, "name": name, "input": {}}, *deltas]


def events(*blocks, stop="end_turn", details=None, usage=None):
    counted = usage or {"input_tokens": 10, "output_tokens": 1}
    message = {"type": "message", "role": "assistant", "content": [], "usage": counted}
    made = [{"type": "message_start", "message": message}]
    for index, (first, *deltas) in enumerate(blocks):
        made.append({"type": "content_block_start", "index": index, "content_block": first})
        made += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        made.append({"type": "content_block_stop", "index": index})
    ending = {"stop_reason": stop, "stop_details": details}
    total = {"input_tokens": None, "output_tokens": 5}
    return [
        *made,
        {"type": "message_delta", "delta": ending, "usage": total},
        {"type": "message_stop"},
    ]


def stream(*blocks, **ending):
    return framed(*events(*blocks, **ending))


def says(answer):
    return stream(text(answer))


def calls(name, arguments_json):
    return stream(tool_use(name, arguments_json), stop="tool_use")


def rich():
    return stream(
        thinking(),
        [{"type": "redacted_thinking", "data": "aGlkZGVu"}],
        text("é😀", "\u2028!"),
        tool_use("look", "", '{"q"', ':"a"}'),
        tool_use("look", '{"q":"b"}', id="toolu_2"),
        stop="tool_use",
    )


def look(q: str = ""):
    """Look it up."""
    return q


def model_at(provider, model="claude-sonnet-4-6", **options):
    return AnthropicModel(model, **{"base_url": provider.url, "api_key": KEY} | options)


def run(provider, *replies, model="claude-sonnet-4-6", input="go", history=None, **fields):
    provider.reply(*replies or [says("ok")])
    spec = AgentSpec(id="a", model=model_at(provider, model), **fields)
    return run_agent(spec, input, history=history).result.wait()


def sent(provider, *replies, **options):
    """The body of the last request of a run that succeeds."""
    run(provider, *replies, **options).unwrap()
    return provider.requests[-1].json
