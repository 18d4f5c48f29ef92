"""Agents on a real model, run locally and behind llama-server."""

import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import BaseModel

from drover import AgentSpec, run_agent
from drover.models.local import LocalModel

pytestmark = pytest.mark.integration

DEMO = Path(__file__).parents[2] / "examples" / "demo.py"

# The model is too weak to follow a schema unforced, and llama-server forces one only in chat.
where_schemas_are_forced = pytest.mark.parametrize(
    "real_model", ["local:", "openai-chat:smollm2"], indirect=True
)


class Location(BaseModel):
    locker: int


def test_the_demo_answers_with_the_tools_result(real_model):
    demo = subprocess.run(
        [sys.executable, "-W", "error", DEMO, real_model], capture_output=True, text=True
    )

    assert (demo.returncode, demo.stderr) == (0, ""), demo.stdout
    found = re.search(r"result .* locker (\d+)\.\n\[turn 2\]\n(.*)\[success", demo.stdout, re.S)
    assert found, demo.stdout
    locker, answer = found.groups()
    assert locker in answer
    assert "<tool" not in demo.stdout


@where_schemas_are_forced
def test_typed_output_carries_the_tools_result(real_model):
    locker = random.randint(100, 999)

    def find_order(order_id: str) -> str:
        """Look up one order."""
        return f"Order {order_id} is in locker {locker}."

    spec = AgentSpec(id="shop", model=real_model, tools=[find_order], output_type=Location)
    result = run_agent(spec, "Where is order A17?").result.wait()

    assert result.output == Location(locker=locker), (result.error, result.messages)
    assert result.usage.input_tokens > result.usage.output_tokens > 0


@where_schemas_are_forced
def test_typed_output_needs_no_tool(real_model):
    spec = AgentSpec(id="shop", model=real_model, output_type=Location)
    result = run_agent(spec, "My parcel is in locker 482. Which locker is it in?").result.wait()

    assert result.output == Location(locker=482), (result.error, result.messages)


def test_an_answer_cut_by_max_output_tokens_is_no_success(real_model):
    spec = AgentSpec(id="poet", model=real_model, settings={"max_output_tokens": 16})
    result = run_agent(spec, "Write a long poem about the sea.").result.wait()

    assert result.status == "error", result.messages
    assert "cut off" in result.error.message


def test_a_local_answer_cut_by_the_token_limit_is_no_success(weights):
    spec = AgentSpec(id="poet", model=LocalModel(max_tokens=3))
    result = run_agent(spec, "Write a long poem about the sea.").result.wait()

    assert result.status != "success"
    assert result.usage.cost_usd == 0.0


def test_a_conversation_beyond_the_local_context_says_so(weights):
    result = run_agent(AgentSpec(id="long", model="local:"), "a b " * 9000).result.wait()

    assert result.error.tag == "ModelError"
    assert "8192 tokens of context" in result.error.message


def test_a_folder_with_its_own_tools_template_uses_it(weights, tmp_path):
    for file in weights.iterdir():
        (tmp_path / file.name).symlink_to(file.resolve())
    (tmp_path / "chat_template.jinja").write_text(
        "{% macro turn(role, text) %}<|im_start|>{{ role }}\n{{ text }}<|im_end|>\n{% endmacro %}"
        "{% if tools %}{{ tools | tojson }}{% endif %}"
        "{{ turn('user', 'What is the capital of France?') }}<|im_start|>assistant\n\n"
    )
    model = LocalModel(str(tmp_path), max_tokens=40)
    try:
        result = run_agent(AgentSpec(id="own", model=model), "Hello").result.wait()
    finally:
        model.unload()

    assert "Paris" in result.final_text, result.error
