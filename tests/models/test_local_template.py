"""Which chat template a local model gets, and the prompt that it gives."""

import json

import pytest

from drover.models.local.request import encode_request
from drover.models.local.template import ChatTemplate
from drover_effect import (
    AssistantMessage,
    ConfigError,
    ModelError,
    ModelRequest,
    ToolCall,
    ToolDefinition,
    ToolMessage,
    UserMessage,
)

FIND = ToolDefinition("find", "Find <it>.", {"type": "object", "required": ["city"]})
CONVERSATION = [
    UserMessage("Where?"),
    AssistantMessage((ToolCall("find", '{"city":"Tromsø"}', "1"), ToolCall("find", "{", "2"))),
    ToolMessage("1", "find", "North."),
    ToolMessage("2", "find", "Not JSON.", is_error=True),
]


def prompt(folder, template, tools=(FIND,), **config):
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": template, **config}))
    job = encode_request(ModelRequest("Be brief.", CONVERSATION, tools))
    return ChatTemplate.of(folder).render(job["messages"], job["tools"])


def test_a_chatml_model_without_tools_gets_them(tmp_path):
    system, user, assistant, results, opening = prompt(tmp_path, "<|im_start|>").split("<|im_end|>")

    assert system.startswith("<|im_start|>system\nBe brief.\n")
    assert '"description": "Find <it>."' in system
    assert user == "\n<|im_start|>user\nWhere?"
    assert '{"name": "find", "arguments": {"city": "Tromsø"}}\n</tool_call>\n' in assistant
    assert "North.\n</tool_response>\n<tool_response>\nError: Not JSON." in results
    assert opening == "\n<|im_start|>assistant\n"


def test_a_models_own_template_sees_tools_and_earlier_calls(tmp_path):
    own = (
        "{{ bos_token }}{{ tools[0].function.name }} {% generation %}"
        "{{ messages[2].tool_calls[0].function.arguments.city }}{% endgeneration %} "
        "{{ messages[2].tool_calls[0].id == messages[3].tool_call_id }}"
    )
    named = [{"name": "default", "template": "no"}, {"name": "tool_use", "template": own}]

    for template in (own, named):
        assert prompt(tmp_path, template, bos_token={"content": "^"}) == "^find Tromsø True"


def test_a_template_file_wins_over_the_config(tmp_path):
    (tmp_path / "chat_template.jinja").write_text("{{ tools | length }}")
    assert prompt(tmp_path, "<|im_start|>") == "1"


def test_a_model_that_cannot_call_tools_still_chats(tmp_path):
    assert prompt(tmp_path, "[INST]", tools=()) == "[INST]"
    with pytest.raises(ConfigError, match="has no tools"):
        prompt(tmp_path, "[INST]")


def test_a_base_model_is_refused(tmp_path):
    with pytest.raises(ModelError, match="no chat template"):
        prompt(tmp_path, None)


def test_reasoning_effort_reaches_a_template_that_has_a_control_for_it():
    template = ChatTemplate("{{ enable_thinking }} {{ reasoning_effort }}", {})
    prompts = [template.render([], [], effort) for effort in (None, "none", "medium", "max")]
    assert prompts == [" ", "False low", "True medium", "True high"]
    assert ChatTemplate("plain", {}).render([], [], "none") == "plain"
