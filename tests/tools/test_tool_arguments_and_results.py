"""What a model sends to a tool, and what it is told in return."""

import json
from dataclasses import dataclass
from datetime import date
from types import MappingProxyType

import pytest
from pydantic import BaseModel, field_validator
from tool_runs import told

from drover import AgentSpec, Deny, ToolError, run_agent, tool
from drover.testing import ScriptedModel, call


def refund(order: str, amount: float = 1):
    return "refunded"


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("", "order: Field required"),
        ('{"order": "1", "amount": "lots"}', "amount: Input should be a valid number"),
        ('{"order": "1", "amount": NaN}', "finite"),
        ('{"order": "1", "amount": "nan"}', "finite"),
        ('{"order": "1", "colour": 1}', "colour: Extra inputs"),
        ('{"order": ', "Invalid JSON"),
        ("[1]", "object"),
        pytest.param('["\\ud800",' + "[" * 600 + "]" * 601, "Invalid JSON", id="deep"),
    ],
)
def test_bad_arguments_go_back_to_be_mended(arguments, reason):
    message = told(refund, arguments)
    assert message.is_error and "did not run" in message.content and reason in message.content


def test_an_unknown_tool_goes_back_with_the_known_ones():
    model = ScriptedModel([call("refnud"), call("refund", order="1"), "done"])
    result = run_agent(AgentSpec(id="a", model=model, tools=[refund]), "go").result.wait()
    assert "The tools are: refund" in result.messages[2].content
    assert result.messages[4].content == "refunded"


def test_only_the_type_of_a_crash_in_a_validator_is_shown():
    class Card(BaseModel):
        number: str

        @field_validator("number")
        @classmethod
        def check(cls, number):
            raise KeyError("secret")

    def charge(card: Card): ...

    content = told(charge, {"card": {"number": "1"}}).content
    assert "KeyError" in content and "secret" not in content


async def over_ten(amount):
    return amount > 10


@pytest.mark.parametrize(
    "predicate",
    [
        lambda amount: amount > 10,
        lambda amount, order: amount > 10,
        lambda arguments: arguments["amount"] > 10,
        lambda **named: named["amount"] > 10,
        lambda amount: None if amount > 10 else False,
        lambda amount: amount > 10 and 1 / 0,
        over_ten,
    ],
)
def test_a_predicate_sees_validated_arguments_and_only_false_spares_approval(predicate):
    guarded = tool(refund, needs_approval=predicate)
    deny = {"on_approval": lambda pending: Deny()}
    assert told(guarded, {"order": "1"}, **deny).content == "refunded"
    assert "denied" in told(guarded, {"order": "1", "amount": "11"}, **deny).content


def returning(value):
    return told(tool(lambda: value, name="give"))


class Note(BaseModel):
    fields: dict[str, str]


@dataclass
class Box:
    value: object


class Array:
    def tolist(self):
        return [1, 2]


@pytest.mark.parametrize(
    ("value", "plain"),
    [
        (None, None),
        ({1: Box(date(2020, 1, 2))}, {"1": {"value": "2020-01-02"}}),
        (float("nan"), "NaN"),
        (MappingProxyType({"a": 1}), {"a": 1}),
        (Array(), [1, 2]),
        ({"\ud800": ["\0\udc00"]}, {"\ufffd": ["\0\ufffd"]}),
        (Box("\ud800"), {"value": "\ufffd"}),
        (Note(fields={"\ud800": "\ud800"}), {"fields": {"\ufffd": "\ufffd"}}),
    ],
)
def test_a_result_is_sent_as_json(value, plain):
    assert json.loads(returning(value).content) == plain


CYCLE = ["\ud800"]
CYCLE.append(CYCLE)


@pytest.mark.parametrize("value", [object(), b"\xff", CYCLE, Box(object())])
def test_a_result_with_no_json_form_is_a_call_that_ran(value):
    message = returning(value)
    assert not message.is_error and "The call ran" in message.content


def test_an_oversized_result_is_cut_and_the_model_is_told():
    content = returning("x" * 1_000_000).content
    assert len(content) < 300_000 and content.endswith("of 1,000,000 characters.]")


def test_nul_survives_and_a_lone_surrogate_is_replaced():
    def echo(text: str):
        return text + "\ud800"

    def fail():
        raise ToolError("\0\ud800")

    sent = r'{"text": "\u0000 \udc00 \ud83d\ude00 \\ud800 "}'
    assert told(echo, sent).content == "\0 \ufffd 😀 \\ud800 \ufffd"
    assert told(fail).content == "\0\ufffd"
