"""Each preset's address, key and dialect. Only mocks are reached."""

import pytest
import respx
from chat_streams import delta, fragment, look, model_at, rich, says, sent, start, stream
from mock_provider import sse

from drover import (
    AssistantMessage,
    ConfigError,
    Media,
    OpenAIChatModel,
    Text,
    Thinking,
    ToolCall,
    ToolMessage,
    Usage,
    UserMessage,
)

URLS = {
    "ollama": "http://127.0.0.1:11434/v1",
    "llamacpp": "http://127.0.0.1:8080/v1",
    "vllm": "http://127.0.0.1:8000/v1",
    "openrouter": "https://openrouter.ai/api/v1",
    "groq": "https://api.groq.com/openai/v1",
    "deepseek": "https://api.deepseek.com",
    "mistral": "https://api.mistral.ai/v1",
    "together": "https://api.together.ai/v1",
    "xai": "https://api.x.ai/v1",
}
FOREIGN = [
    UserMessage("Look."),
    AssistantMessage((Thinking("hm", {"field": "x"}), ToolCall("look", "{}", "c", "w")), "other:m"),
    ToolMessage("c", "look", "Seen."),
]


@pytest.fixture(autouse=True)
def environment(provider, monkeypatch):
    monkeypatch.delenv("OLLAMA_HOST", raising=False)
    monkeypatch.delenv("AZURE_OPENAI_ENDPOINT", raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", "key-of-openai")


def intercepted(preset):
    """The request of a run, which never leaves the process."""
    with respx.mock:
        route = respx.route().respond(content=says("hi"))
        start(OpenAIChatModel("m", preset=preset, transport="httpx")).result.wait().unwrap()
        return route.calls.last.request


@pytest.mark.parametrize("preset", URLS)
def test_each_key_goes_to_its_own_service(monkeypatch, preset):
    for name in URLS:
        monkeypatch.setenv(f"{name.upper()}_API_KEY", f"key-of-{name}")
    request = intercepted(preset)
    assert request.url == f"{URLS[preset]}/chat/completions"
    assert request.headers["authorization"] == f"Bearer key-of-{preset}"


@pytest.mark.parametrize("preset", URLS)
def test_only_hosted_services_need_a_key_and_none_borrows_openais(preset):
    if URLS[preset].startswith("https"):
        with pytest.raises(ConfigError, match=f"{preset.upper()}_API_KEY"):
            OpenAIChatModel("m", preset=preset)
    else:
        assert "authorization" not in intercepted(preset).headers
        assert OpenAIChatModel("gpt-4o", preset=preset).price(Usage(1, 1)) is None


def test_the_environments_key_does_not_follow_another_base_url(provider, monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", "key-of-groq")
    provider.reply(says("hi"))
    start(OpenAIChatModel("m", preset="groq", base_url=provider.url)).result.wait().unwrap()
    assert "authorization" not in provider.requests[0].headers


@pytest.mark.parametrize("path", ["", "/", "/openai", "/openai/v1/"])
def test_azure_is_reached_from_its_endpoint(provider, monkeypatch, path):
    assert "AZURE_OPENAI_ENDPOINT" in start("azure:mine").result.wait().error.message
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", provider.url + path)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "key-of-azure")
    provider.reply(says("hi"))
    assert start("azure:mine").result.wait().output == "hi"
    (request,) = provider.requests
    assert request.target == "/openai/v1/chat/completions"
    assert request.headers["api-key"] == "key-of-azure" and "authorization" not in request.headers


@pytest.mark.parametrize(
    ("host", "origin"),
    [
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":9", "http://127.0.0.1:9"),
        ("::", "http://[::1]:11434"),
        ("[::1]:9", "http://[::1]:9"),
        ("box.test", "http://box.test:11434"),
        ("https://box.test/llm/", "https://box.test"),
    ],
)
def test_ollama_host_is_read_as_people_write_it(monkeypatch, host, origin):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert repr(OpenAIChatModel("m", preset="ollama")).endswith(f" at {origin}>")


def test_an_unknown_preset_is_refused():
    with pytest.raises(ConfigError, match="ollama"):
        OpenAIChatModel("m", preset="olama")


@pytest.mark.parametrize(
    "name",
    [
        "azure:gpt-4o",
        "deepseek:deepseek-v4-pro",
        "groq:openai/gpt-oss-20b",
        "mistral:mistral-small-latest",
        "together:openai/gpt-oss-120b",
        "xai:grok-4.3",
    ],
)
def test_hosted_models_have_a_price(provider, name):
    preset, _, model = name.partition(":")
    assert model_at(provider, model, preset=preset).price(Usage(1000, 1000)) > 0


def test_openrouters_cost_includes_what_an_own_key_was_charged(provider):
    usage = {"prompt_tokens": 1, "cost": 1, "cost_details": {"upstream_inference_cost": 20}}
    provider.reply(*(stream({"usage": usage | {"is_byok": own}}) for own in (False, True)))
    model = model_at(provider, preset="openrouter")
    assert [start(model).result.wait().usage.cost_usd for _ in range(2)] == [1, 21]


@pytest.mark.parametrize(
    ("name", "asked", "expected"),
    [
        ("openai-chat:o3", "none", {"reasoning_effort": "low"}),
        ("openai-chat:gpt-5-mini", "none", {"reasoning_effort": "minimal"}),
        ("openai-chat:gpt-5.1", "minimal", {"reasoning_effort": "low"}),
        ("azure:gpt-6-astra", "max", {"reasoning_effort": "xhigh"}),
        ("openai-chat:m", "minimal", {"reasoning_effort": "minimal"}),
        ("vllm:m", "xhigh", {"reasoning_effort": "xhigh"}),
        ("openrouter:m", "max", {"reasoning_effort": "max"}),
        ("deepseek:m", "medium", {"reasoning_effort": "high"}),
        ("deepseek:m", "none", {"thinking": {"type": "disabled"}}),
        ("together:m", "none", {"reasoning": {"enabled": False}}),
        ("mistral:mistral-small-latest", "minimal", {"reasoning_effort": "high"}),
        ("groq:openai/gpt-oss-20b", "none", {"reasoning_effort": "low"}),
        ("groq:qwen/qwen3-32b", "high", {}),
    ],
)
def test_effort_becomes_the_nearest_that_the_model_has(provider, name, asked, expected):
    plain = sent(provider, name)
    assert sent(provider, name, settings={"reasoning_effort": asked}) == plain | expected


def test_a_model_that_refuses_tools_while_it_reasons_is_told_not_to_by_default(provider):
    def effort(name, **fields):
        return sent(provider, name, **fields).get("reasoning_effort")

    assert effort("azure:gpt-5.6-sol", tools=[look]) == "none"
    assert effort("azure:gpt-5.6-sol", tools=[look], settings={"reasoning_effort": "low"}) == "low"
    assert effort("azure:gpt-5.6-sol") is effort("openai-chat:gpt-5.6-sol", tools=[look]) is None


@pytest.mark.parametrize(
    ("name", "added"),
    [
        ("openai-chat:gpt-5", "max_completion_tokens stream_options response_format"),
        ("ollama:m", "max_tokens stream_options response_format"),
        ("mistral:m", "max_tokens response_format"),
        ("groq:qwen/qwen3-32b", "max_completion_tokens stream_options reasoning_format"),
    ],
)
def test_a_service_gets_only_the_fields_that_it_knows(provider, name, added):
    body = sent(provider, name, settings={"max_output_tokens": 9}, output_type=int)
    assert body.keys() == {"model", "stream", "messages", *added.split()}


def test_structured_output_goes_as_far_as_the_service_does(provider):
    body = sent(provider, "deepseek:m", output_type=int)
    assert body["response_format"] == {"type": "json_object"}
    assert "JSON" in body["messages"][0]["content"]
    forced = {"output_type": int, "tools": [look], "settings": {"tool_choice": "none"}}
    assert "response_format" not in sent(provider, "mistral:m", **forced)


def test_openrouter_asks_for_caching_where_it_must(provider):
    claude = "openrouter:anthropic/claude"
    assert sent(provider, claude)["cache_control"] == {"type": "ephemeral"}
    assert "cache_control" not in sent(provider, claude, settings={"prompt_cache": False})
    assert "cache_control" not in sent(provider, "openrouter:openai/gpt-5")


def test_tool_choice_is_put_in_terms_that_the_service_honours(provider):
    def other(): ...

    named = {"tools": [look, other], "settings": {"tool_choice": "look"}}
    body = sent(provider, "llamacpp:m", **named)
    assert body["tool_choice"] == "required" and len(body["tools"]) == 1
    assert sent(provider, "deepseek:m", **named)["thinking"] == {"type": "disabled"}
    assert "tools" not in sent(provider, "ollama:m", tools=[look], settings={"tool_choice": "none"})


@pytest.mark.parametrize("preset", ["ollama", "deepseek"])
def test_a_call_that_cannot_be_forced_is_refused(provider, preset):
    settings = {"tool_choice": "required", "reasoning_effort": "high"}
    error = (
        start(model_at(provider, preset=preset), tools=[look], settings=settings)
        .result.wait()
        .error
    )
    assert error.tag == "ConfigError" and "cannot force" in error.message


def test_pdfs_go_in_the_services_own_block(provider):
    pdf = Media.from_url(f"{provider.url}/a.pdf")
    blocks = [
        sent(provider, name, attachments=[pdf])["messages"][0]["content"][1]
        for name in ("mistral:m", "openrouter:m")
    ]
    assert blocks[0]["document_url"] == blocks[1]["file"]["file_data"] == pdf.url
    error = start(model_at(provider, preset="groq"), attachments=[pdf]).result.wait().error
    assert error.tag == "ConfigError" and "no PDF" in error.message


def test_deepseek_gets_reasoning_with_every_assistant_message(provider):
    own = AssistantMessage(
        (Thinking("So.", {"field": "reasoning_content"}), Text("A.")), "deepseek:m"
    )
    body = sent(provider, "deepseek:m", rich(), history=[*FOREIGN, own], tools=[look])
    echoed = [m["reasoning_content"] for m in body["messages"] if m["role"] == "assistant"]
    assert echoed == ["", "So.", "Two looks."]


def test_mistral_gets_its_thinking_back_as_a_signed_block(provider):
    def thought(text, **more):
        return {"type": "thinking", "thinking": [{"type": "text", "text": text}], **more}

    pieces = [delta(content=[thought("h")]), delta(content=[thought("m", signature="s")])]
    call = fragment("look", '{"q":"a"}', id="abcdefghi")
    body = sent(provider, "mistral:m", stream(*pieces, call), tools=[look])
    assert body["messages"][1]["content"] == [thought("hm", signature="s")]


@pytest.mark.parametrize("name", ["mistral:m", "vllm:mistralai/Devstral-Small"])
def test_mistrals_models_get_short_ids_and_turns_that_alternate(provider, name):
    messages = sent(provider, name, history=[UserMessage("Hello?"), *FOREIGN])["messages"]
    roles = " ".join(message["role"] for message in messages)
    assert roles == "user assistant user assistant tool assistant user"
    id = messages[3]["tool_calls"][0]["id"]
    assert len(id) == 9 and id.isalnum() and id == messages[4]["tool_call_id"]


@pytest.mark.parametrize(
    "failure",
    [
        {"error": {"message": "Bad call", "code": "tool_use_failed", "status_code": 400}},
        delta("stop", content="Half") | {"x_groq": {"error": "over_capacity"}},
    ],
)
def test_a_response_that_groq_gave_up_on_is_asked_for_again(provider, failure):
    sent(provider, "groq:m", sse(failure, "[DONE]"))
    assert len(provider.requests) == 2
