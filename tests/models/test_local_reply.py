"""How a local model's chunks become deltas and a response."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drover.models.local.reply import Reply
from drover_effect import Text, Thinking, ToolCall


class Heard:
    def __init__(self):
        self.said = self.thought = ""

    def text(self, piece):
        self.said += piece

    def thinking(self, piece):
        self.thought += piece


def play(pieces, *, expect_calls=True, **last):
    heard = Heard()
    reply = Reply(heard, expect_calls=expect_calls)
    for piece in pieces:
        assert reply.take({"text": piece}) is None
    return heard, reply.take({"finish": "stop", **last})


@given(st.sets(st.integers(0, 40)))
def test_no_markup_leaks_however_the_text_is_split(cuts):
    text = "1 < 2, so <b>look</b>.<tool_call>\n"
    edges = sorted({0, *cuts, len(text)})
    pieces = [text[start:end] for start, end in itertools.pairwise(edges)]

    heard, response = play(pieces, calls=[["find", "{}"]])

    assert heard.said == "1 < 2, so <b>look</b>."
    assert response.parts == (Text(heard.said), ToolCall("find", "{}"))


def test_text_that_only_looks_like_the_tag_is_kept():
    heard, response = play(["a <tool", "box> and <tool"])
    assert heard.said == "a <toolbox> and <tool"
    assert response.parts == (Text(heard.said),)


def test_the_tag_is_plain_text_when_no_call_is_possible():
    assert play(["<tool_call>"], expect_calls=False)[0].said == "<tool_call>"


@pytest.mark.parametrize(
    ("markup", "call"),
    [
        ('{"name": "new", "arguments": {"a": 1}}</tool_call>', ToolCall("new", '{"a": 1}')),
        ('{"name": "find", "arguments": {"a": ', ToolCall("find", '{"a":')),
        ("nonsense", ToolCall("", "nonsense")),
    ],
)
def test_a_call_that_was_not_parsed_is_still_a_call(markup, call):
    heard, response = play(["<tool_call>\n", markup])
    assert (heard.said, response.parts) == ("", (call,))


def test_reasoning_usage_and_the_token_limit_are_reported():
    heard, response = play([], thinking="hm", finish="length", usage=[7, 3])
    assert (heard.thought, response.parts, response.stop) == ("hm", (Thinking("hm"),), "length")
    usage = response.usage
    assert (usage.input_tokens, usage.output_tokens, usage.cost_usd) == (7, 3, 0.0)
