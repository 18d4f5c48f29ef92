"""The calls into mistral.rs. They block, and only the worker makes them."""

import json
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from drover.models.local.template import ChatTemplate
from drover_effect import ModelError


class Generator:
    """A loaded model."""

    def __init__(self, folder: Path) -> None:
        import mistralrs

        self._api: Any = mistralrs  # Its stubs declare the classes under `Which` as enum members.
        self._template = ChatTemplate.of(folder)
        self._lock = threading.Lock()
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "template.jinja")
            path.write_text(_verbatim(self._template.source), encoding="utf-8")
            self._runner = self._api.Runner(
                self._api.Which.Plain(model_id=str(folder)),
                jinja_explicit=str(path),
                token_source="none",
            )

    def stream(self, job: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """The chunks of one response, as plain JSON."""
        options: dict[str, Any] = {}
        if job["schema"] is not None:
            options = {"grammar_type": "json_schema", "grammar": json.dumps(job["schema"])}
        elif job["tools"]:
            schemas = [json.dumps(tool) for tool in job["tools"]]
            options = {"tool_schemas": schemas, "tool_choice": self._api.ToolChoice.Auto}
        prompt = self._template.render(job["messages"], job["tools"], job["effort"])
        request = self._api.ChatCompletionRequest(
            model="default",
            messages=[{"role": "user", "content": prompt}],
            stream=True,
            temperature=job["temperature"],
            max_tokens=job["max_tokens"],
            stop_seqs=job["stop"],
            **options,
        )
        try:
            with self._lock:
                chunks = self._runner.send_chat_completion_request(request)
            yield from map(_plain, chunks)
        except ValueError as error:
            if "truncate_sequence" not in str(error):
                raise
            raise ModelError(
                f"the conversation is longer than its {self._runner.max_sequence_length()} "
                "tokens of context. Shorten it, or choose a larger model.",
                context_exceeded=True,
            ) from None


def _verbatim(source: str) -> str:
    """A template that passes a finished prompt through.

    mistral.rs drops the calls from earlier messages, so drover renders the prompt itself. The
    real template stays in, unused, since mistral.rs reads it for the model's reasoning tags.
    """
    return "{{ messages[0].content }}{% if false %}" + source + "{% endif %}"


def _plain(chunk: Any) -> dict[str, Any]:
    choice, usage = chunk.choices[0], chunk.usage
    if choice.finish_reason in ("error", "canceled"):
        raise ModelError(f"its response ended early ({choice.finish_reason}).")
    return {
        "text": choice.delta.content,
        "thinking": choice.delta.reasoning_content,
        "calls": [(c.function.name, c.function.arguments) for c in choice.delta.tool_calls or ()],
        "finish": choice.finish_reason,
        "usage": usage and (usage.prompt_tokens, usage.completion_tokens),
    }
