"""What Gemini sends: parts, signatures, stop reasons, usage and errors."""

import json

import pytest
from gemini_streams import call, chunk, counts, look, model_at, rich, run, says, signed, stream
from mock_provider import Response, sse

from drover import AgentSpec, Approve, SqliteStorage, resume_agent, run_agent, tool


def test_thinking_text_and_parallel_calls_stream_and_go_back(provider):
    provider.reply(rich(), says("ok"))
    handle = run_agent(AgentSpec(id="a", model=model_at(provider), tools=[look]), "go")
    events = list(handle.events)
    assert "".join(e.text for e in events if e.kind == "thinking_delta") == "Let me think."
    assert "".join(e.text for e in events if e.kind == "assistant_delta") == "é😀\u2028日本ok"
    _, asked, answered = provider.requests[1].json["contents"]
    assert asked == {
        "role": "model",
        "parts": [
            {"text": "é😀\u2028日本"},
            call("look", "c2ln", id="w1", q="a"),
            call("look", id="w2", q="é"),
        ],
    }
    assert [part["functionResponse"] for part in answered["parts"]] == [
        {"id": "w1", "name": "look", "response": {"output": "A"}},
        {"id": "w2", "name": "look", "response": {"output": "É"}},
    ]


A, B, EMPTY = {"text": "a"}, {"text": "b"}, {"text": ""}
THOUGHT, CODE = {"text": "hm", "thought": True}, {"executableCode": {"code": "1"}}
SIGNED = {
    "on an empty last part": ([A, B, signed(EMPTY, "s")], [signed({"text": "ab"}, "s")]),
    "on the first piece": ([signed(A, "s"), B, EMPTY], [signed({"text": "ab"}, "s")]),
    "with no text at all": ([A, {"thoughtSignature": "s"}], [signed(A, "s")]),
    "two": ([signed(A, "s"), signed(B, "t")], None),
    "on a thought": ([signed(THOUGHT, "s"), A], None),
    "after a thought": ([THOUGHT, signed(EMPTY, "s"), A], [signed(EMPTY, "s"), A]),
    "after a call": ([call("look", "s"), signed(EMPTY, "t")], None),
    "on an unknown part": ([A, signed(CODE, "s"), {"new": {"x": 1}}, B], None),
}


@pytest.mark.parametrize("case", SIGNED)
def test_every_signature_goes_back(provider, case):
    parts, expected = SIGNED[case]
    first = run(provider, stream(*parts), says("ok"), tools=[look])
    run(provider, says("ok"), history=first.messages)
    assert provider.requests[0].json["contents"][1]["parts"] == (expected or parts)


def test_a_resumed_run_sends_what_an_uninterrupted_one_does(provider, tmp_path):
    first = stream(signed(THOUGHT, "s"), CODE, A, call("look", "t", id="w", q="é"))
    run(provider, first, says("ok"), tools=[look])
    expected = provider.requests[1].json
    provider.reply(first, says("ok"))
    spec = AgentSpec(id="a", model=model_at(provider), tools=[tool(needs_approval=True)(look)])
    paused = run_agent(spec, "go", storage=SqliteStorage(tmp_path / "db")).result.wait()
    decisions = {paused.pending[0].call_id: Approve()}
    storage = SqliteStorage(tmp_path / "db")
    handle = resume_agent(spec, paused.run_id, storage=storage, decisions=decisions)
    assert handle.result.wait().output == "ok"
    assert provider.requests[1].json == expected


def test_usage_may_follow_the_finish_reason(provider):
    last = counts(prompt=10, toolUsePrompt=1, cachedContent=6, candidates=2, thoughts=5)
    ending = chunk(A, finish="STOP") | counts(prompt=12, candidates=1)
    usage = run(provider, sse({"new": 1}, ending, last, {"usageMetadata": {"tier": "x"}})).usage
    assert (usage.input_tokens, usage.cache_read_tokens) == (11, 6)
    assert (usage.output_tokens, usage.reasoning_tokens) == (7, 5)


@pytest.mark.parametrize(
    "reason", ["SAFETY", "RECITATION", "LANGUAGE", "SPII", "IMAGE_SAFETY", "ESCALATION"]
)
def test_a_filtered_response_is_a_refusal_and_its_calls_never_run(provider, reason):
    ratings = [{"category": "HARM_X", "blocked": True}, {"category": "HARM_Y"}]
    ending = chunk(finish=reason, safetyRatings=ratings, finishMessage="No.")
    result = run(provider, sse(chunk(A, call("look")), ending), tools=[look])
    assert "refused" in result.error.message and f"{reason}: HARM_X: No." in result.error.message
    assert len(provider.requests) == 1 and not result.messages[-1].calls


@pytest.mark.parametrize("reason", ["PROHIBITED_CONTENT", "OTHER", "NEW"])
def test_a_blocked_prompt_is_a_refusal(provider, reason):
    result = run(provider, sse({"promptFeedback": {"blockReason": reason}} | counts(prompt=4)))
    assert f"blocked: {reason}" in result.error.message and result.usage.input_tokens == 4


UNFINISHED = sse(
    chunk({"text": "One, "}, continuationToken="dG9r"),
    chunk(finish="CONTINUATION") | counts(prompt=3, candidates=5),
)


def test_a_long_answer_goes_on_from_its_token_as_one_response(provider):
    result = run(provider, UNFINISHED, says("two."), settings={"extra_body": {"a": 1}})
    assert (result.output, result.turns, result.usage.output_tokens) == ("One, two.", 1, 7)
    first, second = (request.json for request in provider.requests)
    assert second == first | {"continuationToken": "dG9r"}


def test_an_answer_that_never_finishes_is_no_success(provider):
    assert "token limit" in run(provider, UNFINISHED).error.message


@pytest.mark.parametrize("reason", ["MAX_TOKENS", "CONTINUATION"])
def test_an_answer_that_reached_the_token_limit_is_no_success(provider, reason):
    assert "token limit" in run(provider, stream(A, finish=reason)).error.message


@pytest.mark.parametrize(
    "reason",
    [None, "FINISH_REASON_UNSPECIFIED", "MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "NEW"],
)
def test_a_response_that_stops_short_is_asked_for_again(provider, reason):
    assert run(provider, stream(A, finish=reason), says("ok")).output == "ok"


@pytest.mark.parametrize("reason", ["MISSING_THOUGHT_SIGNATURE", "PUP_LIMITED_DISABLED"])
def test_a_lasting_fault_is_final_and_names_the_response(provider, reason):
    result = run(provider, sse(chunk(finish=reason) | {"responseId": "r17"}), says("ok"))
    assert reason in result.error.message and "r17" in result.error.message


def exhausted(quota="RequestsPerMinute", value="10", delay="0.001s", message="Over quota."):
    details = [{"violations": [{"quotaId": quota, "quotaValue": value}]}, {"retryDelay": delay}]
    return {"error": {"code": 429, "message": message, "details": details}}


FRAMINGS = {
    "status": lambda error: Response(json.dumps(error).encode(), 429),
    "in a list": lambda error: Response(json.dumps([error]).encode(), 429),
    "in the stream": lambda error: sse(chunk(A), error),
}
FINAL = {
    "for the day": exhausted("GenerateRequestsPerDayPerProjectPerModel-FreeTier"),
    "no quota": exhausted(value="0"),
    "plan has no": exhausted(message="Quota exceeded for metric: a.com/b, limit: 0, model: m"),
    "depleted": exhausted(message="Your prepayment credits are depleted."),
    "a wait of 900 s": exhausted(delay="900.2s"),
}


@pytest.mark.parametrize("framing", FRAMINGS)
@pytest.mark.parametrize("said", FINAL)
def test_a_quota_that_waiting_cannot_mend_is_final(provider, framing, said):
    assert said in run(provider, FRAMINGS[framing](FINAL[said]), says("ok")).error.message


@pytest.mark.parametrize("framing", FRAMINGS)
@pytest.mark.parametrize("delay", ["0.001s", "0s", "soon", None])
def test_a_quota_for_the_minute_is_waited_for(provider, framing, delay):
    assert run(provider, FRAMINGS[framing](exhausted(delay=delay)), says("ok")).output == "ok"
