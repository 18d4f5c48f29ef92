"""Reading Anthropic Messages streams: blocks, stop reasons, usage and failures."""

import json

import pytest
from anthropic_streams import (
    KEY,
    calls,
    events,
    framed,
    look,
    model_at,
    rich,
    run,
    says,
    sent,
    stream,
    text,
    thinking,
    tool_use,
)
from mock_provider import Response, sse

from drover import AgentSpec, run_agent

OK = says("ok")


def test_the_key_and_the_base_url_come_from_the_environment(provider, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    provider.reply(OK)
    assert run_agent(AgentSpec(id="a", model="anthropic:m"), "go").result.wait().output == "ok"
    (request,) = provider.requests
    assert (request.target, request.headers["x-api-key"]) == ("/v1/messages", KEY)
    assert request.headers["anthropic-version"] == "2023-06-01"


def test_text_and_thinking_are_streamed(provider):
    provider.reply(rich(), OK)
    handle = run_agent(AgentSpec(id="a", model=model_at(provider), tools=[look]), "go")
    deltas = [(e.kind[0], e.text) for e in handle.events if e.kind.endswith("_delta")]
    assert deltas == [("t", "hm"), ("a", "é😀"), ("a", "\u2028!"), ("a", "ok")]


def test_usage_counts_cached_input_and_reasoning(provider):
    counted = {"input_tokens": 3, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20}
    counted |= {"output_tokens": 1, "output_tokens_details": {"thinking_tokens": 2}}
    usage = run(provider, stream(text("ok"), usage=counted)).usage
    assert (usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens) == (123, 100, 20)
    assert (usage.output_tokens, usage.reasoning_tokens) == (5, 2)


WHOLE = {"type": "message", "content": [{"type": "text", "text": "ok"}], "stop_reason": "end_turn"}
ANSWERS = {
    "not streamed": json.dumps(WHOLE).encode(),
    "unknown events": framed({"type": "ping"}, {"type": "new", "message": "x"}) + OK,
    "unknown blocks": stream([{"type": "new"}, {"type": "odd", "n": 1}], text("ok")),
    "unknown deltas": stream([*text("ok"), {"type": "odd", "text": "no"}]),
    "text in the start": stream([{"type": "text", "text": "o"}, text("k")[1]]),
    "no block start": framed(*(e for e in events(text("ok")) if "content_block" not in e)),
    "no message_stop": framed(*events(text("ok"))[:-1]),
    "stop sequence": stream(text("ok"), stop="stop_sequence"),
}


@pytest.mark.parametrize("case", ANSWERS)
def test_an_answer_is_read_however_it_comes(provider, case):
    assert run(provider, ANSWERS[case]).output == "ok" and len(provider.requests) == 1


def test_arguments_may_come_whole_or_not_at_all(provider):
    whole = [tool_use("look")[0] | {"input": {"q": "a"}}]
    body = stream(whole, tool_use("look", "", id="toolu_2"), stop="tool_use")
    assert [m.content for m in run(provider, body, OK, tools=[look]).messages[2:4]] == ["a", ""]


def error(kind):
    return framed({"type": "error", "error": {"type": kind, "message": "It broke"}})


PASSING = {
    "stops short": framed(*events(text("Half"))[:-2]),
    "no stop reason": stream(text("Half"), stop=None),
    "overloaded": framed(*events(text("Half"))[:3]) + error("overloaded_error"),
    "529": Response(b"{}", 529),
    "no call": stream(text("Let me look."), stop="tool_use"),
    "off its schema": stream(tool_use("look", "{}"), stop="schema_enforcement_failed"),
}


@pytest.mark.parametrize("case", PASSING)
def test_a_broken_response_is_dropped_and_asked_for_again(provider, case):
    assert run(provider, PASSING[case], OK, tools=[look]).output == "ok"
    assert provider.requests[0].json == provider.requests[1].json


BAD = {"type": "error", "error": {"type": "invalid_request_error", "message": "Too long"}}
WHY = {"type": "refusal", "category": "cyber", "explanation": "Not that."}


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (stream(text("So"), tool_use("look", "{"), stop="refusal", details=WHY), "cyber: Not that"),
        (stream(stop="refusal"), "no reason"),
        (stream(text("Half"), stop="max_tokens"), "cut off"),
        (stream(text("Half"), stop="model_context_window_exceeded"), "cut off"),
        (stream(tool_use("web", '{"q', type="server_tool_use"), stop="max_tokens"), "cut off"),
        (stream(text("Half"), stop="something_new"), "something_new"),
        (error("invalid_request_error"), "It broke"),
        (error("billing_error"), "It broke"),
        (sse({"code": 400, "message": "Too long", "type": "exceed_context_size"}), "Too long"),
        (Response(json.dumps(BAD).encode(), 400), "Too long"),
        (Response(json.dumps(BAD).encode(), 400, {"request-id": "req_7"}), "req_7"),
    ],
)
def test_a_failure_that_waiting_cannot_mend_is_final_and_says_why(provider, body, reason):
    failure = run(provider, body, tools=[look]).error
    assert failure.tag == "ModelError" and reason in failure.message
    assert len(provider.requests) == 1


def test_a_call_cut_off_by_the_token_limit_goes_back_as_an_object(provider):
    body = sent(provider, stream(tool_use("look", '{"q'), stop="max_tokens"), OK, tools=[look])
    _, asked, told = (message["content"][0] for message in body["messages"])
    assert asked["input"] == {} and told["is_error"]


SEARCH = tool_use("web_search", '{"query":', '"a"}', id="srv_1", type="server_tool_use")


def test_a_paused_turn_goes_on_as_one_response(provider):
    paused = stream(thinking(), text("One, "), SEARCH, stop="pause_turn")
    result = run(provider, paused, says("two."))
    assert (result.output, result.turns, result.usage.input_tokens) == ("One, two.", 1, 20)
    so_far = provider.requests[1].json["messages"][-1]
    assert so_far["role"] == "assistant" and so_far["content"][2]["input"] == {"query": "a"}


def test_a_turn_that_stays_paused_is_a_failure(provider):
    assert "pause_turn" in run(provider, stream(SEARCH, stop="pause_turn")).error.message


def test_citations_and_blocks_of_new_kinds_go_back_whole(provider):
    new = [{"type": "digest", "content": None}, *[{"type": "digest_delta", "content": "ab"}] * 2]
    cited = [*text("So."), {"type": "citations_delta", "citation": {"url": "u"}}]
    history = run(provider, stream(new, cited)).messages
    assert sent(provider, history=history)["messages"][1]["content"] == [
        {"type": "digest", "content": "abab"},
        {"type": "text", "text": "So.", "citations": [{"url": "u"}]},
    ]


def test_an_id_that_a_server_repeats_is_sent_once(provider):
    body = sent(provider, calls("look", "{}"), calls("look", "{}"), OK, tools=[look])
    blocks = [message["content"][0] for message in body["messages"][1:]]
    ids = [block.get("id") or block["tool_use_id"] for block in blocks]
    assert "toolu_1" == ids[0] == ids[1] != ids[2] == ids[3]
