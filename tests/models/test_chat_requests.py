"""What Chat Completions sends for settings, schemas, media and awkward histories."""

import json

import pytest
import respx
from chat_streams import KEY, calls, look, model_at, rich, says, sent, start

from drover import (
    AgentSpec,
    Approve,
    AssistantMessage,
    Media,
    OpenAIChatModel,
    SqliteStorage,
    Text,
    Tool,
    ToolCall,
    ToolMessage,
    UserMessage,
    resume_agent,
    run_agent,
    tool,
)

IMAGE = Media.from_bytes(b"png", "image/png")
PDF = Media.from_bytes(b"pdf", "application/pdf", name="a.pdf")
SHOWN = {"type": "image_url", "image_url": {"url": IMAGE.as_url}}


def test_only_the_settings_that_were_given_are_sent(provider):
    plain = sent(provider)
    assert plain.keys() == {"model", "stream", "stream_options", "messages"}
    settings = {"temperature": 0, "max_output_tokens": 9, "stop": ["."], "reasoning_effort": "low"}
    added = {"temperature": 0, "max_tokens": 9, "stop": ["."], "reasoning_effort": "low"}
    assert sent(provider, settings=settings) == plain | added


def test_openai_gets_its_own_limit_field_and_a_schema_beside_tools(provider):
    with respx.mock:
        route = respx.post("https://api.openai.com/v1/chat/completions")
        route.respond(content=says('{"value": 1}'))
        model = OpenAIChatModel("future", api_key=KEY, transport="httpx")
        handle = start(model, tools=[look], output_type=int, settings={"max_output_tokens": 9})
        assert handle.result.wait().output == 1
        body = json.loads(route.calls.last.request.content)
    assert body["max_completion_tokens"] == 9 and "max_tokens" not in body
    assert body["tools"] and body["response_format"]["json_schema"]["strict"]


def test_a_named_tool_is_forced_until_it_has_been_called(provider):
    last = sent(provider, "openai-chat:m", rich(), tools=[look], settings={"tool_choice": "look"})
    named = {"type": "function", "function": {"name": "look"}}
    assert provider.requests[0].json["tool_choice"] == named and "tool_choice" not in last


def test_a_schema_that_the_dialect_cannot_express_is_not_forced(provider):
    assert "response_format" not in sent(provider, output_type=dict[str, int])


def test_tool_schemas_are_loosened_into_what_openai_accepts(provider):
    pair = {"type": "array", "prefixItems": [{"type": "integer"}], "maxItems": 1}
    schema = {"type": "object", "oneOf": [{"properties": {"a": pair}}, {"required": ["b"]}]}
    body = sent(provider, tools=[Tool.from_schema("f", "F.", schema, look)])
    assert body["tools"][0]["function"]["parameters"] == {
        "type": "object",
        "properties": {"a": pair | {"items": {"anyOf": [{"type": "integer"}]}}},
    }


def test_attachments_go_with_the_input(provider):
    file = {"type": "file", "file": {"filename": "a.pdf", "file_data": PDF.as_url}}
    body = sent(provider, input="", attachments=[IMAGE, PDF])
    assert body["messages"] == [{"role": "user", "content": [SHOWN, file]}]


def test_a_pdf_by_url_is_refused_before_any_request(provider):
    pdf = Media.from_url(f"{provider.url}/a.pdf")
    error = start(model_at(provider), attachments=[pdf]).result.wait().error
    assert error.tag == "ConfigError" and "from_bytes" in error.message and not provider.requests


def test_images_from_tools_follow_all_the_results(provider):
    def look(q: str):
        return IMAGE

    *_, first, second, shown = sent(provider, "openai-chat:m", rich(), tools=[look])["messages"]
    assert [message["role"] for message in (first, second, shown)] == ["tool", "tool", "user"]
    assert shown["content"][1::2] == [SHOWN, SHOWN] and "w2" in shown["content"][2]["text"]


def test_the_model_is_told_of_a_result_that_it_cannot_be_sent(provider):
    def read():
        return PDF

    result = sent(provider, "groq:m", calls("read", "{}"), tools=[read])["messages"][-1]
    assert result["role"] == "tool" and "left out" in result["content"]


def test_nothing_blank_or_malformed_is_sent(provider):
    id = "not an id " * 9
    history = [
        UserMessage(""),
        AssistantMessage((Text(" "), ToolCall("a b.c", "{", id)), "other:m"),
        ToolMessage(id, "a b.c", ""),
        AssistantMessage((Text("\n"),)),
    ]
    messages = sent(provider, history=history, input=" ", system_prompt=" ")["messages"]
    asked = messages.pop(1)
    assert [message["content"] for message in messages] == ["(empty)"] * 4
    (call,) = asked["tool_calls"]
    assert call["function"] == {"name": "a_b_c", "arguments": "{}"} and asked["content"] is None
    assert call["id"].isalnum() and call["id"] == messages[1]["tool_call_id"]


@pytest.mark.parametrize("preset", [None, "deepseek", "mistral"])
def test_a_resumed_run_sends_what_an_uninterrupted_one_does(provider, tmp_path, preset):
    model = model_at(provider, preset=preset)
    spec = AgentSpec(id="a", model=model, tools=[tool(needs_approval=True)(look)])
    provider.reply(rich(), says("ok"), rich(), says("ok"))
    run_agent(spec, "go", on_approval=lambda call: Approve()).result.wait().unwrap()
    storage = SqliteStorage(tmp_path / "runs.db")
    paused = run_agent(spec, "go", storage=storage).result.wait()
    decisions = {call.call_id: Approve() for call in paused.pending}
    resume_agent(spec, paused.run_id, storage=storage, decisions=decisions).result.wait().unwrap()
    assert provider.requests[3].json == provider.requests[1].json
