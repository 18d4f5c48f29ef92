"""What Gemini is sent: the path, settings, histories, media and schemas."""

from typing import Any, Literal

import pytest
from gemini_streams import KEY, call, calls, look, model_at, run, says, signed, stream
from mock_provider import Response
from pydantic import BaseModel, Field, create_model

from drover import (
    AgentSpec,
    AssistantMessage,
    Media,
    Opaque,
    Text,
    Thinking,
    Tool,
    ToolCall,
    ToolMessage,
    Usage,
    UserMessage,
    run_agent,
)

OLD = "gemini-2.5-flash"


def sent(provider, **options):
    assert run(provider, says("ok"), **options).output == "ok"
    return provider.requests[0].json


def test_the_environment_gives_the_key_and_the_base_url(provider, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", KEY)
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", provider.url)
    provider.reply(says("ok"))
    assert run_agent(AgentSpec(id="a", model="google:models/a/b?c"), "go").result.wait().output
    [request] = provider.requests
    assert request.target == "/v1beta/models/a%2Fb%3Fc:streamGenerateContent?alt=sse"
    assert request.headers["x-goog-api-key"] == KEY


def test_the_price_is_looked_up_without_the_prefix(provider, monkeypatch):
    monkeypatch.setattr("drover.models.gemini.listed_price", lambda *asked: asked[:2])
    assert model_at(provider, f"models/{OLD}").price(Usage(1)) == ("google", OLD)


def test_settings_go_into_the_generation_config(provider):
    extra = {"generationConfig": {"seed": 1, "thinkingConfig": None}}
    settings = {"temperature": 0, "max_output_tokens": 9, "stop": ["x"], "extra_body": extra}
    config = {"temperature": 0, "maxOutputTokens": 9, "stopSequences": ["x"], "seed": 1}
    assert sent(provider, settings=settings, system_prompt="Be brief.") == {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "generationConfig": config,
        "contents": [{"role": "user", "parts": [{"text": "go"}]}],
    }


@pytest.mark.parametrize(
    ("model", "effort", "expected"),
    [
        ("gemini-2.0-flash", None, []),
        ("gemini-2.0-flash", "none", []),
        ("gemini-2.5-flash-lite", None, []),
        ("gemini-2.5-pro", "none", [True, 128]),
        (f"models/{OLD}", "none", [False, 0]),
        (OLD, "max", [True, 24576]),
        ("gemini-3-pro-preview", "medium", [True, "HIGH"]),
        ("gemini-3.1-pro-preview", "medium", [True, "MEDIUM"]),
        ("gemini-3.5-flash", "none", [True, "MINIMAL"]),
        ("gemini-3.8-flash", "minimal", [True, "LOW"]),
        ("gemini-3.8-flash", "max", [True, "HIGH"]),
        ("gemini-4-carbon", "max", [True, "HIGH"]),
        ("gemini-4-neon", "xhigh", [True, "XHIGH"]),
        ("gemini-9", "max", [True, "XHIGH"]),
        ("gemini-9", None, [True]),
    ],
)
def test_effort_is_the_nearest_level_or_budget_of_the_model(provider, model, effort, expected):
    body = sent(provider, model=model, settings={"reasoning_effort": effort})
    assert list(body.get("generationConfig", {}).get("thinkingConfig", {}).values()) == expected


@pytest.mark.parametrize("settings", [{"reasoning_effort": "low"}, {"stop": list("abcdef")}])
def test_a_setting_that_the_model_lacks_is_refused(provider, settings):
    result = run(provider, says("ok"), model="gemini-2.0-flash", settings=settings)
    assert result.error.tag == "ConfigError" and not provider.requests


@pytest.mark.parametrize(
    ("choice", "expected"),
    [("none", ["NONE"]), ("required", ["ANY"]), ("look", ["ANY", ["look"]])],
)
def test_tool_choice_is_a_calling_mode(provider, choice, expected):
    body = sent(provider, tools=[look], settings={"tool_choice": choice})
    assert list(body["toolConfig"]["functionCallingConfig"].values()) == expected


def test_a_tool_whose_name_begins_with_a_digit_can_be_called(provider):
    tool = Tool.from_schema("3d", "", {"type": "object"}, lambda arguments: "drawn")
    result = run(provider, calls("tool.3d", "{}"), says("ok"), tools=[tool])
    assert provider.requests[0].json["tools"][0]["functionDeclarations"][0]["name"] == "tool.3d"
    assert result.messages[2].content == "drawn"


@pytest.mark.parametrize("model", ["m", OLD])
def test_another_models_calls_are_made_acceptable(provider, model):
    native = {"thoughtSignature": "theirs"}
    parts = (
        Thinking("hm", native),
        Opaque(native),
        Text(" ", native),
        ToolCall("look", '{"q":', "c1", "w", native),
        ToolCall("no such", "[]", "c2"),
    )
    results = [ToolMessage("c1", "look", ""), ToolMessage("c2", "no such", "No.", is_error=True)]
    history = [UserMessage("hi"), AssistantMessage(parts, "google:other"), *results]
    _, asked, answered, _ = sent(provider, model=model, history=history)["contents"]
    stand_in = None if model == OLD else "skip_thought_signature_validator"
    assert asked["parts"] == [call("look", stand_in, id="c1"), call("no_such")]
    assert [part["functionResponse"] for part in answered["parts"]] == [
        {"id": "c1", "name": "look", "response": {"output": ""}},
        {"name": "no_such", "response": {"error": "No."}},
    ]


def test_no_turn_is_empty_and_the_model_only_speaks_after_the_user(provider):
    blank = run(provider, stream({"text": " \n"}, signed({"text": ""}, "s"))).messages[-1]
    hello = AssistantMessage((Text("Hello."),))
    contents = sent(provider, input=" ", history=[hello, blank, hello])["contents"]
    assert [turn["role"] for turn in contents] == ["user", "model", "user", "model", "user"]
    assert all(turn["parts"][0]["text"].strip() for turn in contents)


PNG, PDF = Media.from_bytes(b"png", "image/png"), Media.from_url("https://example.com/a.pdf")
INLINE = {"inlineData": {"mimeType": "image/png", "data": PNG.data}}
LINKED = {"fileData": {"mimeType": "application/pdf", "fileUri": PDF.url}}


def test_attachments_come_before_the_input(provider):
    [turn] = sent(provider, attachments=[PNG, PDF])["contents"]
    assert turn["parts"] == [INLINE, LINKED, {"text": "go"}]


@pytest.mark.parametrize(
    ("model", "media", "inside", "after"),
    [("m", PNG, [INLINE], []), (OLD, PNG, None, [INLINE]), ("m", PDF, None, [LINKED])],
)
def test_a_tools_media_is_in_its_response_or_follows_it(provider, model, media, inside, after):
    tool = Tool.from_schema("shoot", "", {"type": "object"}, lambda arguments: media)
    run(provider, calls("shoot", "{}"), says("ok"), model=model, tools=[tool])
    _, _, answered, *rest = provider.requests[1].json["contents"]
    assert answered["parts"][0]["functionResponse"].get("parts") == inside
    assert [turn["parts"][1] for turn in rest] == after


class Pet(BaseModel):
    kind: Literal["cat"]


class Home(BaseModel):
    pet: Pet = Field(description="Who lives here.")
    pattern: list[str] = Field(default=[], max_length=500)


class Tree(BaseModel):
    children: list["Tree"]


HOME = says('{"pet": {"kind": "cat"}}')


def forced(provider):
    configs = [request.json["generationConfig"] for request in provider.requests]
    return [config.get("responseJsonSchema") for config in configs]


def test_an_answers_schema_is_forced_in_the_dialect_together_with_tools(provider):
    assert run(provider, HOME, output_type=Home, tools=[look]).output.pet.kind == "cat"
    [schema], body = forced(provider), provider.requests[0].json
    assert body["tools"] and body["generationConfig"]["responseMimeType"] == "application/json"
    assert schema["$defs"]["Pet"]["properties"]["kind"] == {"type": "string", "enum": ["cat"]}
    assert schema["properties"] == {
        "pet": {"description": "Who lives here.", "anyOf": [{"$ref": "#/$defs/Pet"}]},
        "pattern": {"type": "array", "items": {"type": "string"}},
    }


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"settings": {"tool_choice": "required"}}, [False, True, True]),
        ({"model": OLD}, [False, False, False]),
    ],
)
def test_a_schema_is_not_forced_where_calls_forbid_it(provider, options, expected):
    replies = calls("look", "{}"), says("A cat."), HOME
    assert run(provider, *replies, output_type=Home, tools=[look], **options).output
    assert list(map(bool, forced(provider))) == expected


@pytest.mark.parametrize(
    "said", [b"The specified schema has too many states.", b"Request contains an invalid argument."]
)
def test_a_schema_that_the_server_refuses_is_left_out_for_the_rest_of_the_run(provider, said):
    replies = Response(b'{"error": {"message": "%s"}}' % said, 400), calls("look", "{}"), HOME
    assert run(provider, *replies, output_type=Home, tools=[look]).output
    assert list(map(bool, forced(provider))) == [True, False, False]


def test_an_older_model_gets_the_schema_in_place_of_tools_that_it_may_not_call(provider):
    run(provider, HOME, model=OLD, output_type=Home, tools=[look], settings={"tool_choice": "none"})
    assert forced(provider)[0] and not provider.requests[0].json.keys() & {"tools", "toolConfig"}


@pytest.mark.parametrize(
    ("kind", "value"),
    [(Tree, '{"children": []}'), (Any, "1"), (dict, "{}"), (Literal[tuple(range(200))], "1")],
)
def test_a_schema_that_the_dialect_cannot_express_is_not_forced(provider, kind, value):
    answer = create_model("Answer", x=(kind, ...))
    assert run(provider, says(f'{{"x": {value}}}'), output_type=answer).status == "success"
    assert forced(provider) == [None]


def test_a_tools_schema_loses_only_what_would_be_refused(provider):
    def holding(name, required):
        return {"properties": {"x": {"$ref": f"#/$defs/{name}"}}, "required": required}

    schema = {
        "$schema": "http://json-schema.org/draft-04/schema#",
        "type": "object",
        "$defs": {"A": holding("B", ["x"]), "B": holding("A", ["x"]), "C": holding("C", [])},
        "properties": {
            "n": {"minimum": 0, "exclusiveMinimum": True, "multipleOf": 2},
            "pair": {"items": [{"type": "string"}]},
            "lost": {"$ref": "#/nowhere"},
            "mode": {"enum": ["a", None]},
        },
        "required": ["n", "undeclared"],
    }
    body = sent(provider, tools=[Tool.from_schema("t", "", schema, lambda arguments: "")])
    cut = {"properties": {"x": {}}, "required": ["x"]}
    assert body["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"] == {
        "type": "object",
        "$defs": schema["$defs"] | {"A": cut},
        "properties": {
            "n": {"minimum": 0, "multipleOf": 2},
            "pair": {"prefixItems": [{"type": "string"}]},
            "lost": {},
            "mode": {"description": 'One of: ["a",null]'},
        },
        "required": ["n"],
    }
