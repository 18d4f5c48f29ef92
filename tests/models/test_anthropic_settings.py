"""Settings and schemas, as each Claude accepts them."""

import json
from typing import Any, Literal

import pytest
from anthropic_streams import calls, look, run, says, sent
from mock_provider import Response
from pydantic import BaseModel, Field, create_model

from drover import Tool

ADAPTIVE = {"type": "adaptive", "display": "summarized"}
BOUND = ADAPTIVE | {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}


@pytest.mark.parametrize(
    ("model", "limit"),
    [
        ("claude-3-haiku-20240307", 4096),
        ("claude-3-5-haiku-latest", 8192),
        ("claude-opus-4-20250514", 32_000),
        ("anthropic/claude-opus-4.5", 64_000),
        ("claude-next", 64_000),
        ("qwen", 32_000),
    ],
)
def test_the_default_limit_is_one_that_the_model_accepts(provider, model, limit):
    assert sent(provider, model=model)["max_tokens"] == limit


@pytest.mark.parametrize(
    ("model", "effort", "thinking", "level"),
    [
        ("claude-haiku-4-5-20251001", "medium", {"type": "enabled", "budget_tokens": 8192}, None),
        ("claude-opus-4-1", "max", {"type": "enabled", "budget_tokens": 16_000}, None),
        ("claude-sonnet-4-6", None, None, None),
        ("claude-sonnet-4-6", "xhigh", ADAPTIVE, "max"),
        ("claude-opus-4-7", "xhigh", ADAPTIVE, "xhigh"),
        ("claude-opus-5", None, ADAPTIVE, None),
        ("claude-opus-5", "none", {"type": "disabled"}, None),
        ("claude-fable-5", "none", ADAPTIVE, "low"),
        ("claude-sonnet-5-5", "none", {"type": "between_tools"}, None),
        ("claude-opus-5-5", "none", BOUND, "low"),
        ("claude-next", "minimal", BOUND, "low"),
        ("qwen", "high", ADAPTIVE, "high"),
    ],
)
def test_effort_maps_to_the_thinking_that_the_model_has(provider, model, effort, thinking, level):
    body = sent(provider, model=model, settings={"reasoning_effort": effort})
    assert (body.get("thinking"), body.get("output_config", {}).get("effort")) == (thinking, level)


def test_extras_add_to_the_betas_and_replace_the_thinking(provider):
    extras = {"extra_headers": {"Anthropic-Beta": "b"}, "extra_body": {"thinking": {"type": "t"}}}
    assert sent(provider, model="claude-opus-5-5", settings=extras)["thinking"] == {"type": "t"}
    assert provider.requests[0].headers["anthropic-beta"].startswith("b,thinking-binding")


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("claude-opus-4-7", {"temperature": 0}),
        ("claude-sonnet-4-6", {"temperature": 1.5}),
        ("claude-sonnet-4-6", {"temperature": 0, "reasoning_effort": "low"}),
        ("claude-sonnet-4-6", {"stop": ["\n"]}),
        ("claude-haiku-4-5", {"tool_choice": "look", "reasoning_effort": "low"}),
        ("claude-haiku-4-5", {"max_output_tokens": 1024, "reasoning_effort": "low"}),
        ("claude-opus-5-5", {"tool_choice": "required"}),
        ("claude-3-5-haiku-latest", {"reasoning_effort": "low"}),
    ],
)
def test_a_setting_that_the_model_refuses_is_named_before_any_request(provider, model, settings):
    error = run(provider, model=model, settings=settings, tools=[look]).error
    assert error.tag == "ConfigError" and next(iter(settings)) in error.message
    assert not provider.requests


@pytest.mark.parametrize("model", ["claude-sonnet-4-6", "qwen"])
@pytest.mark.parametrize(
    ("choice", "wire"), [("required", {"type": "any"}), ("look", {"type": "tool", "name": "look"})]
)
def test_settings_are_sent_under_their_own_names(provider, model, choice, wire):
    settings = {"temperature": 0, "max_output_tokens": 9, "stop": ["END"], "tool_choice": choice}
    body = sent(provider, model=model, settings=settings, tools=[look])
    names = ("temperature", "max_tokens", "stop_sequences", "tool_choice")
    assert [body[name] for name in names] == [0, 9, ["END"], wire]


@pytest.mark.parametrize("model", ["claude-opus-5", "claude-haiku-5-5", "claude-next"])
def test_a_forced_call_is_sent_unless_the_model_is_known_to_refuse_it(provider, model):
    body = sent(provider, model=model, settings={"tool_choice": "required"}, tools=[look])
    assert body["tool_choice"] == {"type": "any"}


def test_caching_is_asked_for_unless_switched_off(provider):
    body = sent(provider, system_prompt="Be brief.", tools=[look])
    assert body["cache_control"] == body["system"][0]["cache_control"] == {"type": "ephemeral"}
    hour = {"extra_body": {"cache_control": {"ttl": "1h"}}}
    assert sent(provider, tools=[look], settings=hour)["tools"][0]["cache_control"]["ttl"] == "1h"
    body = sent(provider, system_prompt="Be brief.", settings={"prompt_cache": False})
    assert "cache_control" not in json.dumps(body)


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(9, ge=0, description="Left.")


class Home(BaseModel):
    pets: list[Cat | None] = Field(min_length=2)


class Tree(BaseModel):
    children: list["Tree"] = []


def closed(required, **properties):
    fields = {"properties": properties, "required": required, "additionalProperties": False}
    return {"type": "object", **fields}


def test_output_is_forced_in_the_strict_dialect_along_with_tools(provider):
    body = sent(provider, says('{"pets": [null, null]}'), output_type=Home, tools=[look])
    kind, lives = {"const": "cat"}, {"type": "integer", "description": "Left."}
    pet = {"anyOf": [closed(["kind"], kind=kind, lives=lives), {"type": "null"}]}
    schema = closed(["pets"], pets={"type": "array", "items": pet, "minItems": 1})
    assert body["output_config"] == {"format": {"type": "json_schema", "schema": schema}}


@pytest.mark.parametrize(
    ("output_type", "answer", "options"),
    [
        (dict[str, int], "{}", {}),
        (list[Any], '{"value": []}', {}),
        (tuple[int, str], '{"value": [1, "a"]}', {}),
        (Tree, "{}", {}),
        (create_model("Wide", **{f"f{n}": (int, 0) for n in range(25)}), "{}", {}),
        (int, '{"value": 1}', {"model": "claude-sonnet-4-20250514"}),
        (int, '{"value": 1}', {"model": "qwen", "tools": [look]}),
    ],
)
def test_output_that_cannot_be_forced_is_only_asked_for(provider, output_type, answer, options):
    assert "output_config" not in sent(provider, says(answer), output_type=output_type, **options)


def test_a_schema_that_the_server_refuses_is_left_out_for_the_rest_of_the_run(provider):
    refusal = Response(b'{"error": {"message": "Schema is too complex for compilation."}}', 400)
    replies = refusal, calls("look", "{}"), says('{"value": 1}')
    assert run(provider, *replies, output_type=int, tools=[look]).output == 1
    assert ["output_config" in r.json for r in provider.requests] == [True, False, False]


def test_what_a_tool_schema_may_not_hold_is_rewritten_or_described(provider):
    given = {
        "$schema": "http://json-schema.org/draft-04/schema#",
        "properties": {
            "$top": {"type": "integer"},
            "pair": {"items": [{"minimum": 0, "exclusiveMinimum": True}], "required": True},
        },
        "required": ["$top"],
        "oneOf": [{"required": ["pair"]}],
        "additionalProperties": False,
    }
    odd = Tool.from_schema("odd", "Odd.", given, lambda arguments: "")
    schema = dict(sent(provider, tools=[odd])["tools"][0]["input_schema"])
    described = schema.pop("description")
    assert "$top" in described and "oneOf" in described
    pair = {"prefixItems": [{"exclusiveMinimum": 0}]}
    assert schema == {"type": "object", "properties": {"pair": pair}, "required": []}
