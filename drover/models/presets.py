"""Services that speak Chat Completions, and how each differs."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from drover.models.efforts import EFFORTS
from drover.models.openai_dialect.families import OPENAI_NAME
from drover.models.provider import Provider
from drover_effect import Effort


@dataclass(frozen=True, kw_only=True)
class Preset(Provider):
    """The defaults are what most servers do.

    Attributes:
        api_path: Completes a base URL that stops short of it.
        host_variable: Another way to say where the server is, with scheme and port optional.
        usage_on_request: It streams usage only if `stream_options` asks for it.
        limit_field: Its name for `max_output_tokens`.
        efforts: The levels of `reasoning_effort` that it takes. `None` goes by OpenAI's name.
        effort_with_tools: The default beside tools, where it refuses them at its own default.
        thinking_off: What says `none`, where `reasoning_effort` cannot.
        always_echoes: It refuses an assistant message with no `reasoning_content`.
        output: The best `response_format` that it has.
        output_with_tools: Whether that leaves calls free, may stop them, or is refused.
        forces_calls: How far `tool_choice` goes.
        pdf: The block that takes a PDF. `file` takes no URL.
        strict_history: Turns must alternate, and a call's id is nine letters or digits.
        cache_fields: What asks for prompt caching.
        fields: What goes in every request.
        models: Changes to all these, for each model whose name has a match. Later ones win.
    """

    api_path: str = "/v1"
    host_variable: str = ""
    key_header: str = "authorization"
    usage_on_request: bool = True
    limit_field: str = "max_tokens"
    efforts: str | None = "none low medium high"
    effort_with_tools: Effort | None = None
    thinking_off: Mapping[str, Any] | None = None
    always_echoes: bool = False
    output: Literal["json_schema", "json_object"] | None = "json_schema"
    output_with_tools: Literal["free", "stops_calls", "refused"] = "stops_calls"
    forces_calls: Literal["by_name", "not_by_name", "unless_thinking", "never"] = "by_name"
    pdf: Literal["file", "file_or_url", "document_url"] | None = None
    strict_history: bool = False
    cache_fields: Mapping[str, Any] = field(default_factory=dict)
    fields: Mapping[str, Any] = field(default_factory=dict)
    models: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def for_model(self, model: str) -> "Preset":
        changes: dict[str, Any] = {}
        for pattern, changed in {**_ON_ANY_HOST, **self.models}.items():
            if re.search(pattern, model.lower()):
                changes |= changed
        return dataclasses.replace(self, **changes) if changes else self


_ANY_EFFORT = " ".join(EFFORTS)

# These rules are in the models' own chat templates.
_ON_ANY_HOST = {"[sx]tral|gemma-?[23]": {"strict_history": True}}

_OPENAI_MODELS: dict[str, dict[str, Any]] = {
    OPENAI_NAME.pattern: {"limit_field": "max_completion_tokens"},
    r"^(ft:|gpt-3|gpt-4-(turbo|\d+-preview)|gpt-4o-2024-05-13)": {"output": "json_object"},
    r"^gpt-4(-0613|-32k.*)?$": {"output": None},
    r"^(ft:)?(gpt-(\d|oss)|o\d)": {"efforts": None},
    r"/gpt-oss": {"efforts": "low medium high"},
}
# Not at any base URL, since a gateway may pass these on to Responses, which has no such rule.
_HOSTED_MODELS = _OPENAI_MODELS | {r"^gpt-(5\.6|6-sol|6-luna)": {"effort_with_tools": "none"}}

# `openai-chat:` at any base URL, and how OpenAI's own server differs from the rest.
COMPATIBLE = Preset(
    name="openai-chat",
    base_url="https://api.openai.com/v1",
    base_url_variable="OPENAI_BASE_URL",
    key_variable="OPENAI_API_KEY",
    price_list="openai",
    api_path="",
    efforts=_ANY_EFFORT,
    pdf="file",
    models=_OPENAI_MODELS,
)
OPENAI = dataclasses.replace(
    COMPATIBLE, limit_field="max_completion_tokens", output_with_tools="free", models=_HOSTED_MODELS
)

_ROWS = (
    Preset(
        name="ollama",
        base_url="http://127.0.0.1:11434/v1",
        base_url_variable="OLLAMA_BASE_URL",
        host_variable="OLLAMA_HOST",
        key_variable="OLLAMA_API_KEY",
        needs_key=False,
        forces_calls="never",
    ),
    Preset(
        name="llamacpp",
        base_url="http://127.0.0.1:8080/v1",
        base_url_variable="LLAMACPP_BASE_URL",
        key_variable="LLAMACPP_API_KEY",
        needs_key=False,
        efforts=_ANY_EFFORT,
        forces_calls="not_by_name",
    ),
    Preset(
        name="vllm",
        base_url="http://127.0.0.1:8000/v1",
        base_url_variable="VLLM_BASE_URL",
        key_variable="VLLM_API_KEY",
        needs_key=False,
        efforts=_ANY_EFFORT,
        models={"gpt-oss": {"efforts": "low medium high"}},
    ),
    Preset(
        name="openrouter",
        base_url="https://openrouter.ai/api/v1",
        base_url_variable="OPENROUTER_BASE_URL",
        key_variable="OPENROUTER_API_KEY",
        price_list="openrouter",
        reports_cost=True,
        api_path="/api/v1",
        efforts=_ANY_EFFORT,
        pdf="file_or_url",
        models={
            "^~?anthropic/": {"cache_fields": {"cache_control": {"type": "ephemeral"}}},
            "^~?mistralai/": {"output_with_tools": "refused"},
        },
    ),
    Preset(
        name="groq",
        base_url="https://api.groq.com/openai/v1",
        base_url_variable="GROQ_BASE_URL",
        key_variable="GROQ_API_KEY",
        price_list="groq",
        api_path="/openai/v1",
        limit_field="max_completion_tokens",
        efforts="low medium high",
        output=None,  # It has structured output only without streaming and without tools.
        models={
            "qwen3": {"efforts": "none low medium high", "fields": {"reasoning_format": "parsed"}},
            r"qwen3(\.6)?-": {"efforts": "none"},
        },
    ),
    Preset(
        name="deepseek",
        base_url="https://api.deepseek.com",
        base_url_variable="DEEPSEEK_BASE_URL",
        key_variable="DEEPSEEK_API_KEY",
        price_list="deepseek",
        api_path="",
        efforts="none low high max",
        thinking_off={"thinking": {"type": "disabled"}},
        always_echoes=True,
        output="json_object",
        forces_calls="unless_thinking",
    ),
    Preset(
        name="mistral",
        base_url="https://api.mistral.ai/v1",
        base_url_variable="MISTRAL_BASE_URL",
        key_variable="MISTRAL_API_KEY",
        price_list="mistral",
        usage_on_request=False,
        efforts="low medium high",
        output_with_tools="refused",
        pdf="document_url",
        strict_history=True,
        models={
            "^(mistral|magistral)-(small|medium)": {"efforts": "none high"},
            "glm": {"efforts": "low high max"},
            "deepseek": {"efforts": "none low high xhigh max"},
        },
    ),
    Preset(
        name="together",
        base_url="https://api.together.ai/v1",
        base_url_variable="TOGETHER_BASE_URL",
        key_variable="TOGETHER_API_KEY",
        price_list="together",
        thinking_off={"reasoning": {"enabled": False}},
        models={"gpt-oss": {"efforts": "low medium high"}},
    ),
    Preset(
        name="xai",
        base_url="https://api.x.ai/v1",
        base_url_variable="XAI_BASE_URL",
        key_variable="XAI_API_KEY",
        price_list="x-ai",
        limit_field="max_completion_tokens",
        efforts="low medium high xhigh",
        models={
            r"^grok-(3|4-|4\.3|latest)": {"efforts": "none low medium high"},
            r"^grok-4\.[56]": {"efforts": "low medium high"},
            "^grok-3-mini": {"efforts": "none low high"},
        },
    ),
    Preset(
        name="azure",
        base_url="",
        base_url_variable="AZURE_OPENAI_ENDPOINT",
        key_variable="AZURE_OPENAI_API_KEY",
        price_list="azure",
        api_path="/openai/v1",
        key_header="api-key",
        limit_field="max_completion_tokens",
        efforts=_ANY_EFFORT,
        models={
            **_HOSTED_MODELS,
            r"^(gpt|o)-?\d": {"output_with_tools": "free"},
            "stral": {"limit_field": "max_tokens", "usage_on_request": False},
        },
    ),
)

PRESETS = {row.name: row for row in _ROWS}
