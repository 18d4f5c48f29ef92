"""What is sent in the Responses protocol."""

import json

import pytest
import respx
from responses_streams import (
    KEY,
    call,
    calls,
    look,
    message,
    model_at,
    reasoning,
    rich,
    run,
    says,
    stream,
)

from drover import (
    AgentSpec,
    Approve,
    AssistantMessage,
    Media,
    OpenAIResponsesModel,
    SqliteStorage,
    Text,
    Tool,
    ToolCall,
    ToolMessage,
    resume_agent,
    run_agent,
    tool,
)

OK = says("ok")


def sent(provider, **fields):
    run(provider, OK, **fields)
    return provider.requests[0].json


def replayed(provider, *items):
    assert run(provider, stream(*items), OK, tools=[look]).output == "ok"
    return provider.requests[1].json["input"][1:-1]


def test_a_request_stores_nothing_and_asks_for_encrypted_reasoning(provider):
    assert sent(provider, model="gpt-5", system_prompt="Be brief.") == {
        "model": "gpt-5",
        "stream": True,
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "instructions": "Be brief.",
        "input": [{"role": "user", "content": "go"}],
    }
    assert provider.requests[0].target == "/v1/responses"
    assert provider.requests[0].headers["authorization"] == f"Bearer {KEY}"


def test_an_unknown_model_gets_a_plain_request(provider):
    plain = sent(provider)
    assert plain.keys() == {"model", "stream", "store", "input"}
    body = sent(provider, settings={"reasoning_effort": "minimal"})
    assert body == plain | {"reasoning": {"effort": "minimal"}}


def test_reasoning_ids_and_phase_go_back_as_they_came(provider):
    run(provider, rich(), OK, tools=[look])
    assert provider.requests[1].json["input"][1:] == [
        reasoning("Hm, é.", "Both."),
        message("é😀\u2028 Looking.", phase="commentary", status="completed"),
        call("look", '{"q":"é"}'),
        call("look", '{"q":"b"}', 2),
        {"type": "function_call_output", "call_id": "w1", "output": "é"},
        {"type": "function_call_output", "call_id": "w2", "output": "b"},
    ]


def test_a_resumed_run_sends_what_an_uninterrupted_one_does(provider, tmp_path):
    run(provider, rich(), OK, tools=[look])
    uninterrupted = provider.requests[1].json
    provider.reply(rich(), OK)
    spec = AgentSpec(id="a", model=model_at(provider), tools=[tool(needs_approval=True)(look)])
    with SqliteStorage(tmp_path / "runs.db") as storage:
        paused = run_agent(spec, "go", storage=storage).result.wait()
    decisions = {pending.call_id: Approve() for pending in paused.pending}
    with SqliteStorage(tmp_path / "runs.db") as storage:
        resume_agent(spec, paused.run_id, storage=storage, decisions=decisions).result.wait()
    assert provider.requests[1].json == uninterrupted


def test_reasoning_that_is_only_an_id_stays_behind_with_the_ids_tied_to_it(provider):
    items = reasoning("Hm.", encrypted_content=None), message("So."), call("look", "{}")
    assert replayed(provider, *items) == [
        {"type": "message", "role": "assistant", "content": "So."},
        {"type": "function_call", "call_id": "w1", "name": "look", "arguments": "{}"},
    ]


def test_reasoning_in_plain_text_goes_back(provider):
    content = [{"type": "reasoning_text", "text": "Hm."}]
    item = {"type": "reasoning", "id": "r", "summary": [], "content": content}
    assert replayed(provider, item | {"status": "completed"}, call("look", "{}"))[0] == item


def test_an_unknown_item_goes_back_untouched(provider):
    search = {"type": "web_search_call", "id": "ws_1", "action": {"query": "q"}}
    assert replayed(provider, search, call("look", "{}"))[0] == search


def test_a_blank_answer_and_the_reasoning_behind_it_are_left_out(provider):
    history = run(provider, stream(reasoning(), message(" \n"))).messages
    assert sent(provider, input="", options={"history": history})["input"] == [
        {"role": "user", "content": "go"},
        {"role": "user", "content": "(empty)"},
    ]


def test_another_model_gets_no_reasoning_and_no_item_ids(provider):
    history = run(provider, rich(), OK, tools=[look]).messages
    items = sent(provider, model="other", options={"history": history})["input"]
    assert not any(item.keys() & {"id", "encrypted_content", "phase"} for item in items)
    assert [item["call_id"] for item in items[2:4]] == [item["call_id"] for item in items[4:6]]


def test_a_foreign_history_is_made_acceptable(provider):
    odd = ToolCall("a.b c", '{"cut', "id:" * 30, "wire", {"signature": "s"})
    history = [AssistantMessage((odd, Text("So.")), "google:g"), ToolMessage(odd.call_id, "a", "")]
    said, asked, told, _ = sent(provider, options={"history": history})["input"]
    assert said["content"] == "So." and told["output"] == "(empty)"
    assert asked.pop("call_id") == told["call_id"] and len(told["call_id"]) <= 64
    assert asked == {"type": "function_call", "name": "a_b_c", "arguments": "{}"}


def test_images_and_pdfs_travel_in_input_and_in_results(provider):
    image, pdf = Media.from_bytes(b"i", "image/png"), Media.from_bytes(b"p", "application/pdf")

    def shoot():
        return image

    options = {"attachments": [pdf, Media.from_url("https://example.com/a.pdf")]}
    run(provider, calls("shoot", "{}"), OK, tools=[shoot], options=options)
    asked, _, told = provider.requests[1].json["input"]
    assert asked["content"] == [
        {"type": "input_text", "text": "go"},
        {"type": "input_file", "filename": "document.pdf", "file_data": pdf.as_url},
        {"type": "input_file", "file_url": "https://example.com/a.pdf"},
    ]
    assert told["output"][-1] == {
        "type": "input_image",
        "image_url": image.as_url,
        "detail": "auto",
    }


def test_tools_are_not_strict_and_have_a_schema_that_is_accepted(provider):
    schema = {"type": "object", "anyOf": [{"properties": {"a": {"type": "array"}}}]}
    (offered,) = sent(provider, tools=[Tool.from_schema("t", "Do.", schema, look)])["tools"]
    assert offered["strict"] is False
    properties = {"a": {"type": "array", "items": {}}}
    assert offered["parameters"] == {"type": "object", "properties": properties}


def test_at_openai_a_schema_is_forced_together_with_tools():
    with respx.mock:
        route = respx.post("https://api.openai.com/v1/responses")
        route.respond(content=says('{"value":1}'))
        model = OpenAIResponsesModel("m", api_key=KEY, transport="httpx")
        spec = AgentSpec(id="a", model=model, tools=[look], output_type=int)
        assert run_agent(spec, "go").result.wait().output == 1
        answer = json.loads(route.calls[0].request.content)["text"]["format"]
    assert answer["strict"] and answer["schema"]["additionalProperties"] is False


def test_elsewhere_a_schema_waits_until_no_call_is_expected(provider):
    replies = calls("look", "{}"), says("One."), says('{"value":1}')
    assert run(provider, *replies, tools=[look], output_type=int).output == 1
    assert ["text" in request.json for request in provider.requests] == [False, False, True]


@pytest.mark.parametrize(("model", "kind"), [("m", dict[str, int]), ("gpt-4-turbo", list[int])])
def test_a_schema_that_would_be_refused_is_only_asked_for(provider, model, kind):
    body = sent(provider, model=model, output_type=kind)
    assert "text" not in body and "JSON Schema" in body["instructions"]


def test_settings_reach_the_request(provider):
    settings = {"temperature": 0, "max_output_tokens": 99, "tool_choice": "look"}
    body = sent(provider, tools=[look], settings=settings)
    assert (
        body.items() >= (settings | {"tool_choice": {"type": "function", "name": "look"}}).items()
    )


@pytest.mark.parametrize(
    ("model", "wanted", "expected"),
    [
        ("o3", "max", {"effort": "high", "summary": "auto"}),
        ("gpt-5-mini", "none", {"effort": "minimal"}),
        ("gpt-5.4", "minimal", {"effort": "low", "summary": "auto"}),
        ("gpt-5.4", "max", {"effort": "xhigh", "summary": "auto"}),
        ("gpt-6-astra", "none", {"effort": "low"}),
        ("gpt-9", "none", {"effort": "none"}),
        ("gpt-9", "max", {"effort": "max", "summary": "auto"}),
    ],
)
def test_effort_becomes_the_nearest_that_the_model_has(provider, model, wanted, expected):
    body = sent(provider, model=model, settings={"reasoning_effort": wanted})
    assert body["reasoning"] == expected


@pytest.mark.parametrize("model", ["gpt-4.1", "gpt-5-chat-latest", "ft:gpt-4o-mini:org::1"])
def test_a_model_that_cannot_reason_is_asked_for_no_reasoning(provider, model):
    body = sent(provider, model=model, settings={"reasoning_effort": "none"})
    assert not body.keys() & {"include", "reasoning"}


@pytest.mark.parametrize("settings", [{"stop": ["x"]}, {"reasoning_effort": "high"}])
def test_a_setting_that_cannot_hold_is_a_config_error(provider, settings):
    error = run(provider, OK, model="gpt-4o", settings=settings).error
    assert error.tag == "ConfigError" and next(iter(settings)) in error.message
    assert not provider.requests
