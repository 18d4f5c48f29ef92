"""Inputs are checked before any request, and answers before they are the output."""

import json
from datetime import date
from ipaddress import IPv4Address
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, PlainSerializer

from drover import AgentSpec, ModelResponse, Text, run_agent
from drover.testing import ScriptedModel


class City(BaseModel):
    name: str


class Box(BaseModel):
    value: int


class Tree(BaseModel):
    children: list["Tree"]


def run(replies, input="go", **fields):
    model = ScriptedModel(replies)
    handle = run_agent(AgentSpec(id="a", model=model, **fields), input)
    return handle.result.wait(), model.requests, list(handle.events)


@pytest.mark.parametrize(
    ("kind", "value", "sent"),
    [
        (str, "\0\ud800", "\0\ufffd"),
        (City, City(name="Oslo"), '{"name":"Oslo"}'),
        (City, {"name": "\0\ud800"}, '{"name":"\\u0000\ufffd"}'),
        (dict, {"a": ["\ud800"]}, '{"a":["\ufffd"]}'),
        (list[date], [date(2020, 1, 2)], '["2020-01-02"]'),
        (list[IPv4Address], ["127.0.0.1"], '["127.0.0.1"]'),
        (Annotated[int, PlainSerializer(hex, when_used="json")], 255, "0xff"),
        (int | None, None, "null"),
        (Annotated[str, Field(min_length=1)], "hi", "hi"),
    ],
)
def test_an_input_is_sent_as_text_or_json(kind, value, sent):
    _, requests, _ = run(["ok"], value, input_type=kind)
    assert requests[0].messages[0].content == sent


@pytest.mark.parametrize(
    ("kind", "value", "reason"),
    [
        (str, None, "expected str"),
        (Box, {"value": "secret"}, "value: Input should be a valid integer"),
        (dict, {"a": object()}, "object"),
    ],
)
def test_an_invalid_input_fails_before_any_request(kind, value, reason):
    result, requests, _ = run(["ok"], value, input_type=kind)
    assert (result.error.tag, requests) == ("InputValidationError", [])
    assert reason in result.error.message and "secret" not in result.error.message


def test_an_oversized_input_is_refused():
    assert "limit" in run([], "x" * (32 * 2**20 + 1))[0].error.message


@pytest.mark.parametrize(
    ("kind", "answer", "output"),
    [
        (City, '{"name": "Oslo"}', City(name="Oslo")),
        (City, r'{"name": "\u0000\ud800"}', City(name="\0\ufffd")),
        (City, 'Here:\r\n```JSON\r\n{"name": "Oslo"}\r\n```\r\nEnjoy!', City(name="Oslo")),
        (City, '```json {"name": "Oslo"}```', City(name="Oslo")),
        (City, '```\n{"name": "```py\\n1\\n```"}\n```', City(name="```py\n1\n```")),
        (City, '{"name": "```1```"}', City(name="```1```")),
        (Box, '{"value": 1}', Box(value=1)),
        (list[City], '{"value": [{"name": "Oslo"}]}', [City(name="Oslo")]),
        (list[int], "[1, 2]", [1, 2]),
        (City | Box, '{"value": {"value": 1}}', Box(value=1)),
        (City | Box, '{"value": 1}', Box(value=1)),
        (City | None, '{"value": null}', None),
        (bool, '{"value": false}', False),
        (int, "0", 0),
        (Literal["a:b"], '{"value": "a:b"}', "a:b"),
        (dict[str, int], '{"value": 1}', {"value": 1}),
        (Tree, '{"children": [{"children": []}]}', Tree(children=[Tree(children=[])])),
        (list[Tree], '{"value": [{"children": []}]}', [Tree(children=[])]),
    ],
)
def test_an_answer_becomes_the_output_type(kind, answer, output):
    result, [request], _ = run([answer], output_type=kind, system_prompt="Be brief.")
    assert (result.unwrap(), result.final_text) == (output, answer)
    assert request.output_schema["type"] == "object"
    assert request.system_prompt.startswith("Be brief.")
    assert json.loads(request.system_prompt.splitlines()[-1]) == request.output_schema


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ("Oslo", "not JSON"),
        ("", "not JSON"),
        ("{}", "name: Field required"),
        ('```\n{"name": "A"}\n```\nor\n```\n{"name": "B"}\n```', "not JSON"),
        pytest.param("[" * 5000, "not JSON", id="deep"),
    ],
)
def test_an_invalid_answer_is_retried_with_the_reason(answer, reason):
    result, requests, events = run([answer, {"name": "Oslo"}], output_type=City)
    assert result.output == City(name="Oslo")
    assert reason in requests[1].messages[-1].content
    assert [reason in event.reason for event in events if event.kind == "output_retry"] == [True]


@pytest.mark.parametrize("retries", [0, 2])
def test_retries_run_out(retries):
    result, requests, _ = run(lambda request: "no", output_type=City, output_retries=retries)
    assert (result.error.tag, result.final_text) == ("OutputValidationError", "no")
    assert len(requests) == retries + 1


@pytest.mark.parametrize("stop", ["refusal", "length"])
def test_a_refused_or_cut_off_answer_is_neither_retried_nor_accepted(stop):
    result, requests, _ = run([ModelResponse([Text('{"name": "A"}')], stop)], output_type=City)
    assert (result.error.tag, result.output, len(requests)) == ("ModelError", None, 1)
