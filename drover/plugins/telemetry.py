"""Spans and metrics, in OpenTelemetry's conventions for generative AI."""

import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import anyio

from drover.plugins.span_content import MESSAGES, as_attribute, message_form
from drover_effect import (
    AssistantMessage,
    Call,
    ConfigError,
    ModelCall,
    ModelRequest,
    ModelResponse,
    Plugin,
    RunContext,
    RunResult,
    Suspended,
    Usage,
    missing_extra,
)

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider
    from opentelemetry.trace import Span, TracerProvider

_PROVIDERS = {
    "openai-chat": "openai",
    "openai-responses": "openai",
    "google": "gcp.gemini",
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
_DURATIONS = {
    "invoke_agent": ["gen_ai.invoke_agent.duration"],
    "execute_tool": ["gen_ai.execute_tool.duration"],
    "chat": ["gen_ai.client.inference.duration", "gen_ai.client.operation.duration"],
}
_TOKENS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read.input_tokens": "cache_read_tokens",
    "cache_write.input_tokens": "cache_write_tokens",
    "reasoning.output_tokens": "reasoning_tokens",
}
_FINISH_REASONS = {"end": "stop", "length": "length", "refusal": "content_filter"}
_SECONDS_BUCKETS = [0.01 * 2**power for power in range(14)]
_TOKEN_BUCKETS = [4**power for power in range(14)]


class OpenTelemetry(Plugin):
    """A span for each attempt at a run, each request and each call. Needs the extra `otel`.

    Args:
        tracer_provider: By default, the global one.
        meter_provider: By default, the global one.
        content: Also record prompts, messages, arguments and results.
    """

    def __init__(
        self,
        *,
        tracer_provider: "TracerProvider | None" = None,
        meter_provider: "MeterProvider | None" = None,
        content: bool = False,
    ) -> None:
        try:
            from opentelemetry import metrics, trace
        except ImportError as error:
            raise missing_extra("OpenTelemetry", "otel") from error
        if not isinstance(tracer_provider, trace.TracerProvider | None):
            raise ConfigError("tracer_provider must be a TracerProvider.")
        if not isinstance(meter_provider, metrics.MeterProvider | None):
            raise ConfigError("meter_provider must be a MeterProvider.")
        if not isinstance(content, bool):  # Or "false" from a variable would switch it on.
            raise ConfigError("content must be True or False.")
        self._content = content
        self._api = trace
        self._tracer = trace.get_tracer("drover", tracer_provider=tracer_provider)
        meter = metrics.get_meter("drover", meter_provider=meter_provider)
        self._durations = {
            name: meter.create_histogram(
                name, "s", explicit_bucket_boundaries_advisory=_SECONDS_BUCKETS
            )
            for names in _DURATIONS.values()
            for name in names
        }
        self._totals = {
            name: meter.create_counter(f"gen_ai.client.inference.usage.{name}", "{token}")
            for name in _TOKENS
        }
        self._per_request = meter.create_histogram(
            "gen_ai.client.token.usage",
            "{token}",
            explicit_bucket_boundaries_advisory=_TOKEN_BUCKETS,
        )

    async def around_run(
        self, context: RunContext, proceed: Callable[[], Awaitable[RunResult[Any]]]
    ) -> None:
        labels = {"gen_ai.agent.name": context.agent_id}
        with self._span("invoke_agent", context.agent_id, context, labels) as span:
            result = await proceed()
            span.set_attribute("drover.run.status", result.status)
            if result.error:
                labels["error.type"] = result.error.tag

    async def around_model(
        self, call: ModelCall, proceed: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        provider, _, model = call.model.partition(":")
        model, request = model or provider, call.request
        labels = {
            "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
            "gen_ai.request.model": model,
        }
        with self._span("chat", model, call.context, labels, _asked(request)) as span:
            if self._content and span.is_recording():
                _show(span, call.context, _input_of(request))
            response = await proceed(request)
            said = AssistantMessage(tuple(response.parts))
            reason = _FINISH_REASONS[response.stop]
            reason = "tool_call" if reason == "stop" and said.calls else reason
            span.set_attribute("gen_ai.response.finish_reasons", [reason])
            self._count(span, response.usage, labels)
            if self._content and span.is_recording():
                output = {**message_form(said), "finish_reason": reason}
                _show(span, call.context, {"gen_ai.output.messages": [output]})
            return response

    async def around_tool(self, call: Call, proceed: Callable[[], Awaitable[Any]]) -> Any:
        context, name = call.context, call.tool.name
        labels = {"gen_ai.tool.name": name, "gen_ai.tool.type": "function"}
        details = {"gen_ai.tool.call.id": context.call_id, "gen_ai.agent.name": context.agent_id}
        with self._span("execute_tool", name, context, labels, details) as span:
            if self._content and span.is_recording():
                _show(span, context, {"gen_ai.tool.call.arguments": call.input})
            try:
                value = await proceed()
            except anyio.get_cancelled_exc_class():  # A timeout or an abort: a pause cuts no call.
                labels["error.type"] = "CancelledError"
                raise
            if self._content and span.is_recording():
                _show(span, context, {"gen_ai.tool.call.result": value})
            return value

    @contextmanager
    def _span(
        self,
        operation: str,
        subject: str,
        context: RunContext,
        labels: dict[str, str],
        details: Mapping[str, Any] | None = None,
    ) -> Iterator["Span"]:
        """`labels` go on its metrics too, so they hold no ids. Add `error.type` to fail it."""
        labels["gen_ai.operation.name"] = operation
        ids = {"drover.run.id": context.run_id, "gen_ai.conversation.id": context.conversation_id}
        attributes = {**labels, **ids, **(details or {})}
        is_remote = labels.get("gen_ai.provider.name", "local") != "local"
        began = time.perf_counter()
        with self._tracer.start_as_current_span(
            f"{operation} {subject}",
            kind=self._api.SpanKind.CLIENT if is_remote else self._api.SpanKind.INTERNAL,
            attributes={name: value for name, value in attributes.items() if value is not None},
            record_exception=False,  # Both would copy the exception's text.
            set_status_on_exception=False,
        ) as span:
            try:
                yield span
            except (Exception, SystemExit) as error:
                if not isinstance(error, Suspended):
                    labels["error.type"] = type(error).__name__
                raise
            finally:
                if kind := labels.get("error.type"):
                    span.set_attribute("error.type", kind)
                    span.set_status(self._api.StatusCode.ERROR)
                for name in _DURATIONS[operation]:
                    self._durations[name].record(time.perf_counter() - began, labels)

    def _count(self, span: "Span", usage: Usage, labels: Mapping[str, str]) -> None:
        if not usage.total_tokens:
            return  # The provider did not say.
        for name, field in _TOKENS.items():
            if tokens := getattr(usage, field):
                span.set_attribute(f"gen_ai.usage.{name}", tokens)
                self._totals[name].add(tokens, {**labels, "gen_ai.token.modality": "unknown"})
        for kind, tokens in (("input", usage.input_tokens), ("output", usage.output_tokens)):
            self._per_request.record(tokens, {**labels, "gen_ai.token.type": kind})


def _asked(request: ModelRequest) -> dict[str, Any]:
    return {
        "gen_ai.request.temperature": request.settings.temperature,
        "gen_ai.request.max_tokens": request.settings.max_output_tokens,
        "gen_ai.request.stop_sequences": request.settings.stop,
        "gen_ai.output.type": "json" if request.output_schema else None,
    }


def _input_of(request: ModelRequest) -> dict[str, Any]:
    return {
        "gen_ai.system_instructions": [{"type": "text", "content": request.system_prompt}],
        "gen_ai.input.messages": [message_form(m) for m in request.messages[-MESSAGES:]],
    }


def _show(span: "Span", context: RunContext, content: Mapping[str, Any]) -> None:
    for name, value in content.items():
        span.set_attribute(name, as_attribute(value, context.env))
