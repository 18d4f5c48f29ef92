"""What is made of replies in the Responses protocol."""

import json

import pytest
from mock_provider import Response, sse
from responses_streams import (
    call,
    end,
    event,
    events_of,
    look,
    message,
    reasoning,
    rich,
    run,
    says,
    start,
    stream,
)

from drover import Usage

HI = message("hi")
DELTA = event("output_text.delta", delta="hi")


def incomplete(reason, *items):
    return stream(*items, status="incomplete", incomplete_details={"reason": reason})


def failed(code):
    return stream(HI, status="failed", error={"code": code, "message": "Because"})


def test_text_and_thinking_stream_as_they_are_recorded(provider):
    events = list(start(provider, rich(), says("ok"), tools=[look]).events)

    def joined(kind):
        return "".join(each.text for each in events if each.kind == kind)

    assert joined("thinking_delta") == joined("thinking") == "Hm, é.\n\nBoth."
    assert joined("assistant_delta") == joined("assistant_text") == "é😀\u2028 Looking.ok"


BODIES = {
    "no output at the end": sse(*events_of(HI), end()),
    "output only at the end": sse(end(HI)),
    "only deltas": sse(DELTA, end()),
    "no indexes": sse(DELTA, event("output_item.done", item=HI), event("completed", response={})),
    "unknown events": sse({"type": "keepalive"}, {}, event("novel.delta", delta=1)) + says("hi"),
    "not streamed": json.dumps(end(HI, error=None)["response"]).encode(),
    "open after its end": Response(says("hi"), then="hang"),
}


@pytest.mark.parametrize("case", BODIES)
def test_an_answer_is_read_wherever_the_server_puts_it(provider, case):
    assert run(provider, BODIES[case]).output == "hi"
    assert len(provider.requests) == 1


def test_calls_keep_their_order_whichever_finishes_first(provider):
    first, second = call("look", '{"q":"a"}'), call("look", '{"q":"b"}', 2)
    body = sse(*events_of(second, 1), *events_of(first, 0), end())
    result = run(provider, body, says("ok"), tools=[look])
    assert [asked.input["q"] for asked in result.messages[1].calls] == ["a", "b"]


def test_commentary_is_no_part_of_the_answer_and_still_goes_back(provider):
    body = stream(message("So:", phase="commentary"), message('{"value":1}', phase="final_answer"))
    result = run(provider, body, output_type=int)
    assert (result.output, result.turns) == (1, 1)
    run(provider, says("ok"), options={"history": result.messages})
    said = [(item["phase"], item["content"]) for item in provider.requests[0].json["input"][1:3]]
    assert said == [("commentary", "So:"), ("final_answer", '{"value":1}')]


def test_usage_has_its_cached_and_reasoning_parts(provider):
    usage = {
        "input_tokens": 10,
        "output_tokens": 5,
        "input_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 3},
        "output_tokens_details": {"reasoning_tokens": 2},
    }
    assert run(provider, stream(HI, usage=usage)).usage == Usage(10, 5, 4, 3, 2)


FINAL = {
    "I cannot.": stream(HI | {"content": [{"type": "refusal", "refusal": "I cannot."}]}),
    "content filter stopped": incomplete("content_filter", HI, call("look", "{}")),
    "cut off": incomplete("max_output_tokens", reasoning()),
    "max_messages": incomplete("max_messages", HI),
    "Because (invalid_prompt)": failed("invalid_prompt"),
    "Because (failed_to_download_image)": failed("failed_to_download_image"),
    "Too long": sse({"type": "error", "code": "context_length_exceeded", "message": "Too long"}),
    "Pay": sse({"type": "error", "error": {"code": "insufficient_quota", "message": "Pay"}}),
    "Who?": b'{"error": {"code": 401, "message": "Who?"}}',
}


@pytest.mark.parametrize("reason", FINAL)
def test_a_failure_that_waiting_cannot_mend_is_final_and_says_why(provider, reason):
    error = run(provider, FINAL[reason], tools=[look]).error
    assert error.tag == "ModelError" and reason in error.message
    assert len(provider.requests) == 1


def test_a_failure_keeps_its_request_id(provider):
    reply = Response(failed("invalid_prompt"), headers={"x-request-id": "req_7"})
    assert "req_7" in run(provider, reply).error.message


PASSING = {
    "no last event": sse(*events_of(HI)),
    "only a sentinel": sse(DELTA, "[DONE]"),
    "a call begun and lost": sse(next(events_of(call("look", "{}"))), end()),
    "an unfinished item": stream(message("h", status="incomplete")),
    "a server fault": failed("server_error"),
    "a rate limit": failed("rate_limit_exceeded"),
    "no reason": stream(HI, status="failed"),
    "a malformed item": sse(end("item")),
}


@pytest.mark.parametrize("case", PASSING)
def test_a_broken_response_is_asked_for_again(provider, case):
    assert run(provider, PASSING[case], says("ok"), tools=[look]).output == "ok"
    assert provider.requests[0].json == provider.requests[1].json


def test_a_call_cut_off_by_the_token_limit_does_not_run(provider):
    cut = incomplete("max_output_tokens", call("look", '{"q', status="incomplete"))
    assert run(provider, cut, says("ok"), tools=[look]).output == "ok"
    _, asked, told = provider.requests[1].json["input"]
    assert asked["arguments"] == "{}" and "token limit" in told["output"]


def test_an_answer_that_fills_the_limit_is_cut_off_whatever_the_server_calls_it(provider):
    body = stream(HI, usage={"output_tokens": 16})
    assert run(provider, body, settings={"max_output_tokens": 17}).output == "hi"
    assert "cut off" in run(provider, body, settings={"max_output_tokens": 16}).error.message
