"""The model that users test their agents with."""

import itertools

import pytest

from drover import AgentSpec, ModelError, Quota, Thinking, run_agent
from drover.testing import ScriptedModel, call


def start(replies, **fields):
    return run_agent(AgentSpec(id="a", model=ScriptedModel(replies), **fields), "go")


async def echo(request):
    return request.messages[-1].content


@pytest.mark.parametrize(
    ("replies", "text"),
    [
        ("just this", "just this"),
        ({"a": 1}, '{"a":1}'),
        ([[1, 2]], "[1,2]"),
        (echo, "go"),
        ([[Thinking("hm"), " two  words\n"]], " two  words\n"),
        (["\0\ud800"], "\0\ufffd"),
        ([ModelError("Busy.", retryable=True, retry_after=0), "ok"], "ok"),
    ],
)
def test_a_reply_is_streamed_and_is_the_answer(replies, text):
    handle = start(replies)
    assert "".join(e.text for e in handle.events if e.kind == "assistant_delta") == text
    assert handle.result.wait().output == text


def test_a_script_that_runs_out_says_so():
    assert "no reply for request 2" in start(call("ping")).result.wait().error.message


def test_a_script_may_be_endless():
    handle = start(itertools.repeat(call("ping")), quota=Quota(max_turns=3))
    assert handle.result.wait().status == "quota"


def test_only_the_type_of_a_crash_in_a_model_is_shown():
    error = start([KeyError("secret")]).result.wait().error
    assert error.tag == "ModelError" and "KeyError" in error.message
    assert "secret" not in error.message
