"""Sending a conversation to Anthropic, whoever wrote it."""

import pytest
from anthropic_streams import look, model_at, rich, run, says, sent, stream, text, thinking

from drover import (
    AgentSpec,
    Approve,
    AssistantMessage,
    Media,
    SqliteStorage,
    Text,
    Thinking,
    ToolCall,
    ToolMessage,
    UserMessage,
    resume_agent,
    run_agent,
    tool,
)

OK = says("ok")


def kinds(body):
    return [[block["type"] for block in message["content"]] for message in body["messages"]]


def test_thinking_and_parallel_calls_go_back_as_they_came(provider):
    _, asked, told = sent(provider, rich(), OK, tools=[look])["messages"]
    assert asked["content"] == [
        {"type": "thinking", "thinking": "hm", "signature": "c2ln"},
        {"type": "redacted_thinking", "data": "aGlkZGVu"},
        {"type": "text", "text": "é😀\u2028!"},
        {"type": "tool_use", "id": "toolu_1", "name": "look", "input": {"q": "a"}},
        {"type": "tool_use", "id": "toolu_2", "name": "look", "input": {"q": "b"}},
    ]
    results = [(block["tool_use_id"], block["content"][0]["text"]) for block in told["content"]]
    assert results == [("toolu_1", "a"), ("toolu_2", "b")]


def test_a_resumed_run_sends_what_an_unbroken_one_does(provider, tmp_path):
    unbroken = sent(provider, rich(), OK, tools=[look])
    provider.reply(rich(), OK)
    spec = AgentSpec(id="a", model=model_at(provider), tools=[tool(needs_approval=True)(look)])
    storage = SqliteStorage(tmp_path / "runs.db")
    paused = run_agent(spec, "go", storage=storage).result.wait()
    storage.close()
    storage = SqliteStorage(tmp_path / "runs.db")
    decisions = {call.call_id: Approve() for call in paused.pending}
    resume_agent(spec, paused.run_id, storage=storage, decisions=decisions).result.wait().unwrap()
    storage.close()
    assert provider.requests[1].json == unbroken


@pytest.mark.parametrize(
    "options", [{"model": "claude-opus-4-6"}, {"settings": {"reasoning_effort": "none"}}]
)
def test_thinking_goes_only_to_its_own_model_while_that_may_think(provider, options):
    history = run(provider, rich(), OK, tools=[look]).messages
    body = sent(provider, history=history, tools=[look], **options)
    assert kinds(body)[1] == ["text", "tool_use", "tool_use"]


@pytest.mark.parametrize(("model", "kept"), [("claude-opus-4-6", []), ("qwen", ["thinking"])])
def test_unsigned_thinking_goes_back_only_to_other_makers(provider, model, kept):
    history = run(provider, stream(thinking(signature=""), text("a")), model=model).messages
    assert kinds(sent(provider, history=history, model=model))[1] == [*kept, "text"]


def test_a_budget_is_left_off_in_a_tool_loop_that_did_not_begin_with_thinking(provider):
    options = {"model": "claude-haiku-4-5", "settings": {"reasoning_effort": "low"}}
    unthinking = rich().replace(b'"c2ln"', b'""')
    assert "thinking" in sent(provider, rich(), OK, tools=[look], **options)
    assert "thinking" not in sent(provider, unthinking, OK, tools=[look], **options)


def test_nothing_blank_is_sent(provider):
    history = [
        AssistantMessage((Text("Hello."),)),
        UserMessage(" "),
        AssistantMessage((Text("\n"), ToolCall("look", "{}", "a"), ToolCall("look", "{}", "b"))),
        ToolMessage("a", "look", ""),
        ToolMessage("b", "look", " ", is_error=True),
        AssistantMessage((Thinking("hm", {"signature": "s"}),), "anthropic:claude-sonnet-4-6"),
    ]
    body = sent(provider, input="", history=history, system_prompt=" ", tools=[look])
    assert "system" not in body
    assert [message["role"][0] for message in body["messages"]] == list("uauauu")
    blocks = [block for message in body["messages"] for block in message["content"]]
    blocks += [inner for block in blocks for inner in block.get("content", ())]
    assert [b["text"] for b in blocks if "text" in b] == ["(empty)", "Hello.", *["(empty)"] * 4]


FOREIGN = [
    UserMessage("go"),
    AssistantMessage((Thinking("hm", {"signature": "s"}), ToolCall("a.b c", "[1", "x:1")), "other"),
    ToolMessage("x:1", "a.b c", "done"),
]


def test_foreign_calls_get_ids_names_and_arguments_that_are_accepted(provider):
    _, asked, told, _ = sent(provider, history=FOREIGN, tools=[look])["messages"]
    assert asked["content"] == [{"type": "tool_use", "id": "x_1", "name": "a_b_c", "input": {}}]
    assert told["content"][0]["tool_use_id"] == "x_1"


def test_with_no_tools_earlier_calls_are_told_as_text(provider):
    body = sent(provider, history=FOREIGN)
    assert kinds(body) == [["text"]] * 4 and "done" in body["messages"][2]["content"][0]["text"]


def test_images_and_pdfs_go_in_input_and_in_results(provider):
    image = Media.from_url("https://example.invalid/a.png")
    pdf = Media.from_bytes(b"%PDF", "application/pdf", name="a.pdf")
    history = [
        UserMessage("", (image, pdf)),
        AssistantMessage((ToolCall("look", "{}", "a"), ToolCall("look", "{}", "b"))),
        ToolMessage("a", "look", "no", True, (image,)),
        ToolMessage("b", "look", "", media=(image, pdf)),
    ]
    body = sent(provider, history=history, tools=[look])
    source = {"type": "base64", "media_type": "application/pdf", "data": "JVBERg=="}
    both = [
        {"type": "image", "source": {"type": "url", "url": image.url}},
        {"type": "document", "source": source, "title": "a.pdf"},
    ]
    given, _, told, _ = (message["content"] for message in body["messages"])
    assert given == told[1]["content"] == both
    assert kinds(body)[2] == ["tool_result", "tool_result", "image"]
