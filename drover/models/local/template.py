"""Choosing a model's chat template, and rendering a prompt with it."""

import json
import re
import time
from importlib.resources import files
from pathlib import Path
from typing import Any, NoReturn, Self

from jinja2.sandbox import ImmutableSandboxedEnvironment

from drover_effect import ConfigError, ModelError

_TOOLS = re.compile(r"\btools\b")
_THINKING = re.compile(r"\b(enable_thinking|reasoning_effort)\b")
_NEAREST = {"none": "low", "minimal": "low", "xhigh": "high", "max": "high"}
_TRAINING_MARK = re.compile(r"\{%(-?)\s*(?:end)?generation\s*(-?)%\}")


class ChatTemplate:
    """A Jinja chat template, with the settings and helpers that Hugging Face gives one."""

    def __init__(self, source: str, tokens: dict[str, str]) -> None:
        self.source = _TRAINING_MARK.sub(r"{#\1 \2#}", source)
        # Sandboxed, since a template is code that came with the download.
        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        jinja.filters["tojson"] = _to_json
        helpers = {"raise_exception": _refuse, "strftime_now": time.strftime}
        self._template = jinja.from_string(self.source, tokens | helpers)

    @classmethod
    def of(cls, folder: Path) -> Self:
        """The model's own template, or drover's for a ChatML model whose own has no tools."""
        config = json.loads((folder / "tokenizer_config.json").read_bytes())
        source = _own_template(folder, config)
        if not source:
            raise ModelError("it has no chat template. Choose an instruction-tuned model.")
        if not _TOOLS.search(source) and "<|im_start|>" in source:
            source = (files("drover.models.local") / "chatml_tools.jinja").read_text("utf-8")
        tokens = {
            name: token["content"] if isinstance(token, dict) else token
            for name, token in config.items()
            if name.endswith("_token") and isinstance(token, str | dict)
        }
        return cls(source, tokens)

    def render(
        self, messages: list[dict[str, Any]], tools: list[dict[str, Any]], effort: str | None = None
    ) -> str:
        """The prompt for the next response."""
        if tools and not _TOOLS.search(self.source):
            raise ConfigError("its chat template has no tools. Choose a model that can call them.")
        return self._template.render(
            messages=messages,
            tools=tools or None,
            add_generation_prompt=True,
            **self._thinking(effort),
        )

    def _thinking(self, effort: str | None) -> dict[str, Any]:
        """Some templates have a switch, and some have three levels."""
        if effort is None:
            return {}
        if not _THINKING.search(self.source) and (effort != "none" or "<think>" in self.source):
            raise ConfigError("its chat template has no control of thinking for reasoning_effort.")
        level = _NEAREST.get(effort, effort)
        return {"enable_thinking": effort != "none", "reasoning_effort": level}


def _own_template(folder: Path, config: dict[str, Any]) -> str | None:
    if (file := folder / "chat_template.jinja").is_file():
        return file.read_text("utf-8")
    template: str | list[dict[str, str]] | None = config.get("chat_template")
    if isinstance(template, list):
        named = {entry["name"]: entry["template"] for entry in template}
        return named.get("tool_use") or named.get("default")
    return template


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    # Jinja's own filter sorts keys and escapes HTML, which no model was trained on.
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(message: str) -> NoReturn:
    raise ModelError(f"its chat template refused the conversation: {message}")
