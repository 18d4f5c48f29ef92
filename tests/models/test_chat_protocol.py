"""Chat Completions, as it is specified and as compatible servers bend it."""

import json

import pytest
from chat_streams import KEY, delta, fragment, model_at, run, says, start, stream
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from mock_provider import Response, sse

from drover import AssistantMessage, OpenAIChatModel, ToolCall, ToolMessage, Usage


def echo(n: int = 0):
    """Say it back."""
    return n


CALL = fragment("echo", '{"n":1}', index=0, id="w1")


def test_a_call_and_its_result_go_back_under_the_id_of_the_provider(provider):
    result = run(provider, stream(CALL), says("ok"), tools=[echo], system_prompt="Be brief.")
    request = provider.requests[1]
    assert request.target == "/v1/chat/completions"
    assert request.headers["authorization"] == f"Bearer {KEY}"
    assert request.json["tools"][0]["function"]["description"] == "Say it back."
    sent = {"id": "w1", "type": "function", "function": {"name": "echo", "arguments": '{"n":1}'}}
    assert request.json["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "go"},
        {"role": "assistant", "content": None, "tool_calls": [sent]},
        {"role": "tool", "tool_call_id": "w1", "content": "1"},
    ]
    assert result.output == "ok" and result.messages[2].call_id != "w1"


def one(arguments, **fields):
    return fragment("echo", arguments, **{"index": 0, "id": "a"} | fields)


def more(arguments, **fields):
    return fragment(None, arguments, **{"index": 0} | fields)


N1, N2 = '{"n":1}', '{"n":2}'
FRAGMENTS = {
    "interleaved": ([one('{"n"'), one("", index=1, id="b"), more(N2, index=1), more(":1}")], "12"),
    "no index": ([one("", index=None), more(N1, index=None), one(N2, index=None, id="b")], "12"),
    "one index": ([one(N1), one(N2, id="b")], "12"),
    "one id": ([one(N1), one(N2, index=1)], "12"),
    "no id or index": ([fragment("echo", N1), fragment("echo", N2)], "12"),
    "name repeated": ([one('{"n"'), one(":1}")], "1"),
    "name empty later": ([one(""), fragment("", N1, index=0, id="")], "1"),
    "name last": ([more(N1, id="a"), one(None)], "1"),
    "id changes": ([one('{"n"'), more(":1}", id="b")], "1"),
    "arguments as an object": ([one({"n": 1})], "1"),
    "no arguments": ([one(""), one("null", index=1, id="b")], "00"),
    "braces first": ([one("{}"), more('{"n"'), more(":1}")], "1"),
    "braces last": ([one(N1), more("{}")], "1"),
    "all again at the end": ([one('{"n"'), more(":1}"), one(N1)], "1"),
    "arguments under another index": ([one("", index=2), more(N1, index=1)], "1"),
}


@pytest.mark.parametrize("case", FRAGMENTS)
def test_fragments_join_into_the_calls_that_were_meant(provider, case):
    events, expected = FRAGMENTS[case]
    assert run(provider, stream(*events), says("ok"), tools=[echo]).output == "ok"
    _, asked, *results = provider.requests[1].json["messages"]
    assert [result["content"] for result in results] == list(expected)
    ids = [call["id"] for call in asked["tool_calls"]]
    assert ids == [result["tool_call_id"] for result in results] and len(set(ids)) == len(ids)


HI = says("hi")
BODIES = {
    "crlf": HI.replace(b"\n", b"\r\n"),
    "cr": HI.replace(b"\n", b"\r"),
    "bom": b"\xef\xbb\xbf" + HI,
    "no space": HI.replace(b"data: ", b"data:"),
    "comments": b": busy\n\nevent: ping\nid: 1\ndata:\n\n" + HI,
    "data over lines": HI.replace(b'"choices": ', b'"choices":\ndata: '),
    "no last blank line": sse(delta("stop", content="hi")).rstrip(),
    "no finish reason": sse(delta(content="hi"), "[DONE]"),
    "no choices": sse({"choices": [], "prompt_filter_results": []}) + HI,
    "nulls": stream(delta(content="hi", tool_calls=None, refusal=None, reasoning=None)),
    "blocks": stream(delta(content=[{"type": "text", "text": "hi"}])),
    "not streamed": json.dumps({"choices": [{"message": {"content": "hi"}}]}).encode(),
    "open after its end": Response(HI, then="hang"),
}


@pytest.mark.parametrize("case", BODIES)
def test_an_answer_is_read_however_it_is_framed(provider, case):
    assert run(provider, BODIES[case]).output == "hi"
    assert len(provider.requests) == 1


TEXT = "é😀\u2028\x85\0"
RICH = b"\xef\xbb\xbf" + stream(
    delta(reasoning_content="hm"), json.dumps(delta(content=TEXT), ensure_ascii=False)
).replace(b'"choices": ', b'"choices":\ndata: ')


@settings(
    max_examples=60,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(
    cuts=st.sets(st.integers(1, len(RICH))) | st.just(range(2 * len(RICH))),
    newline=st.sampled_from([b"\n", b"\r\n", b"\r"]),
)
def test_where_the_bytes_split_never_changes_the_result(provider, cuts, newline):
    body, edges = RICH.replace(b"\n", newline), [0, *sorted(cuts)]
    result = run(provider, [body[a:b] for a, b in zip(edges, [*edges[1:], None], strict=True)])
    assert [part.text for part in result.messages[1].parts] == ["hm", TEXT]
    assert len(provider.requests) == 1


def test_any_text_can_be_sent_and_received(provider):
    odd = "\0\ud800"
    history = [
        AssistantMessage((ToolCall("echo", f'{{"s": "{odd[1]}"}}', "c"),)),
        ToolMessage("c", "echo", odd),
    ]
    provider.reply(stream(*(delta(content=piece) for piece in ("\ud83d", "\ude00", odd))))
    handle = start(model_at(provider), odd, history, system_prompt=odd)
    assert handle.result.wait().unwrap() == "😀\0\ufffd"
    assert {m["content"] for m in provider.requests[0].json["messages"]} == {"\0\ufffd", None}
    assert all(event.to_json().encode() for event in handle.events)


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_reasoning_goes_back_as_it_came_and_only_to_its_model(provider, field):
    details = [[{"type": "t", "text": "h"}], [{"type": "t", "text": "m", "signature": "s"}]]
    thoughts = [delta(**{field: d[0]["text"]}, reasoning_details=d) for d in details]
    result = run(provider, stream(*thoughts, CALL), says("ok"), tools=[echo])
    sent = provider.requests[1].json["messages"][1]
    assert sent[field] == "hm"
    assert sent["reasoning_details"] == [{"type": "t", "text": "hm", "signature": "s"}]
    other = OpenAIChatModel("other", base_url=provider.url)
    start(other, history=result.messages).result.wait()
    assert provider.requests[2].json["messages"][1].keys() == {"role", "content", "tool_calls"}


FILTERED = {"content_filter_results": {"hate": {"filtered": True}, "sexual": {"filtered": False}}}
USAGE = {
    "prompt_tokens": 10,
    "completion_tokens": 5,
    "prompt_tokens_details": {"cached_tokens": 4},
    "completion_tokens_details": {"reasoning_tokens": 2},
    "cost": 0.5,
}


@pytest.mark.parametrize(
    "events",
    [
        [delta("stop"), {"choices": [], "usage": USAGE}],
        [delta() | {"usage": {"prompt_tokens": 10}}, delta("stop") | {"usage": USAGE}],
        [{"choices": [{"delta": {}, "finish_reason": "stop", "usage": USAGE}]}],
        [delta("stop") | {"x_groq": {"usage": USAGE}}],
    ],
)
def test_usage_is_counted_once_wherever_it_comes(provider, events):
    assert run(provider, sse(*events, "[DONE]")).usage == Usage(10, 5, 4, 0, 2, 0.5)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (stream(delta(refusal="I cannot.")), "I cannot."),
        (stream(CALL, finish="content_filter"), "content_filter"),
        (sse({"choices": [{"finish_reason": "content_filter", **FILTERED}]}), "filter, hate]"),
        (stream(delta(content="Half"), finish="length"), "cut off"),
        (sse({"error": {"message": "Too long", "code": 400}}), "Too long"),
        (sse({"type": "error", "code": "invalid_prompt", "message": "Too long"}), "Too long"),
        (b'error: {"code": 400, "message": "Too long"}\n\n' + sse("[DONE]"), "Too long"),
        (b'{"code": 401, "message": "Who?"}', "Who?"),
        (b'[{"error": {"code": 401, "message": "Who?"}}]', "Who?"),
        (b"<html></html>", "base URL"),
    ],
)
def test_a_failure_under_status_200_is_final_and_says_why(provider, body, reason):
    error = run(provider, body).error
    assert error.tag == "ModelError" and reason in error.message
    assert len(provider.requests) == 1


def test_a_call_cut_off_by_the_token_limit_does_not_run(provider):
    assert run(provider, stream(one('{"n'), finish="length"), HI, tools=[echo]).output == "hi"
    _, asked, told = provider.requests[1].json["messages"]
    assert asked["tool_calls"][0]["function"]["arguments"] == "{}"
    assert "token limit" in told["content"]


@pytest.mark.parametrize("unforced", ['{"value": 1}', "It is one."])
def test_typed_output_works_with_tools_where_a_forced_schema_stops_calls(provider, unforced):
    def server(request):
        called = any(message["role"] == "tool" for message in request.json["messages"])
        if "response_format" in request.json:
            return says(json.dumps({"value": 1 if called else -1}))
        return says(unforced) if called else stream(CALL)

    assert run(provider, server, tools=[echo], output_type=int).output == 1


def test_with_no_tools_the_schema_is_forced_at_once(provider):
    run(provider, says('{"value": 1}'), output_type=int)
    schema = provider.requests[0].json["response_format"]["json_schema"]["schema"]
    assert schema["properties"] == {"value": {"type": "integer"}}
