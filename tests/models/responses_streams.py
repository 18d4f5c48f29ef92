"""Small Responses streams, and runs against them."""

import json

from mock_provider import sse

from drover import AgentSpec, OpenAIResponsesModel, run_agent

KEY = "sk-test-0123456789"


def message(text, **fields):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": "msg_1", "role": "assistant", "content": content, **fields}


def call(name, arguments, n=1, **fields):
    ids = {"id": f"fc_{n}", "call_id": f"w{n}"}
    return {"type": "function_call", **ids, "name": name, "arguments": arguments, **fields}


def reasoning(*summaries, **fields):
    summary = [{"type": "summary_text", "text": text} for text in summaries]
    item = {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "sealed"}
    return item | fields


def event(kind, **fields):
    return {"type": f"response.{kind}", **fields}


def events_of(item, index=0):
    at = {"output_index": index}
    yield event("output_item.added", item={"type": item["type"], "id": item.get("id")}, **at)
    for n, block in enumerate(item.get("summary", ())):
        yield event("reasoning_summary_part.added", summary_index=n, **at)
        yield event("reasoning_summary_text.delta", delta=block["text"], **at)
    for block in item.get("content", ()):
        yield event(f"{block['type']}.delta", delta=block.get("text"), **at)
    if "arguments" in item:
        yield event("function_call_arguments.delta", delta=item["arguments"], **at)
        yield event("function_call_arguments.done", arguments=item["arguments"], **at)
    yield event("output_item.done", item=item, **at)


def end(*items, status="completed", **fields):
    return event(status, response={"status": status, "output": items, **fields})


def stream(*items, **fields):
    events = [each for index, item in enumerate(items) for each in events_of(item, index)]
    events = [event("created", response={"output": []}), *events, end(*items, **fields)]
    return sse(*(json.dumps(each, ensure_ascii=False) for each in events))


def says(text):
    return stream(message(text))


def calls(name, arguments_json):
    return stream(call(name, arguments_json))


def rich():
    return stream(
        reasoning("Hm, é.", "Both."),
        message("é😀\u2028 Looking.", phase="commentary"),
        call("look", '{"q":"é"}'),
        call("look", '{"q":"b"}', 2),
        usage={"input_tokens": 10, "output_tokens": 5},
    )


def model_at(provider, model="m", **options):
    options = {"base_url": f"{provider.url}/v1", "api_key": KEY} | options
    return OpenAIResponsesModel(model, **options)


def look(q: str = ""):
    """Look it up."""
    return q


def start(provider, *replies, model="m", input="go", options=None, **fields):
    provider.reply(*replies)
    spec = AgentSpec(id="a", model=model_at(provider, model), **fields)
    return run_agent(spec, input, **options or {})


def run(provider, *replies, **fields):
    return start(provider, *replies, **fields).result.wait()
