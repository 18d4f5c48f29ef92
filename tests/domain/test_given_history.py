"""Carrying a conversation from one run to the next."""

import dataclasses
import json

import pytest

from drover import (
    AgentSpec,
    AssistantMessage,
    Thinking,
    ToolCall,
    ToolMessage,
    UserMessage,
    run_agent,
)
from drover.testing import ScriptedModel, call


def ping():
    return "pong"


def run(replies, history=None):
    spec = AgentSpec(id="a", model=ScriptedModel(replies), tools=[ping])
    return run_agent(spec, "go", history=history).result.wait()


def through_json(messages):
    return json.loads(json.dumps([dataclasses.asdict(message) for message in messages]))


def calling(*ids):
    return AssistantMessage(tuple(ToolCall("ping", call_id=id) for id in ids))


@pytest.mark.parametrize("carry", [list, iter, through_json])
def test_the_messages_of_one_run_are_the_history_of_the_next(carry):
    first = run([[Thinking("hm", {"id": 1}), "Looking.", call("ping")], "one"])
    second = run(["two"], carry(first.messages))
    assert second.messages[:-1] == [*first.messages, UserMessage("go")]
    assert (len(first.messages), second.turns) == (4, 1)


def test_a_plain_chat_log_is_a_history():
    log = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    hello, hi, *_ = run(["Bye"], log).messages
    assert (hello.content, hi.text) == ("Hello", "Hi")


def test_each_call_gets_one_result_in_call_order():
    lost, kept = run(["ok"], [calling("a", "b"), ToolMessage("b", "ping", "pong")]).messages[1:3]
    assert (lost.call_id, lost.is_error, kept.content) == ("a", True, "pong")
    assert "may have taken effect" in lost.content


@pytest.mark.parametrize(
    "history",
    [
        3,
        "hello",
        [{"role": "system", "content": "hi"}],
        [AssistantMessage("hi")],
        [UserMessage(None)],
        [ToolMessage("a", "ping", "pong")],
        [calling("a", "a")],
        [calling("")],
    ],
)
def test_a_malformed_history_fails_before_any_request(history):
    error = run([], history).error
    assert error.tag == "ConfigError" and "history" in error.message
