"""OpenTelemetry's spans and metrics, as the SDK's in-memory exporter and reader get them."""

import json
import sys

import anyio
import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind

from drover import (
    AgentSpec,
    ConfigError,
    MemoryStorage,
    ModelError,
    ToolError,
    run_agent,
    static_registry,
    tool,
)
from drover.plugins import OpenTelemetry
from drover.testing import ScriptedModel, call

SECRET = 'hunter2"hunter2'


class Telemetry:
    def __init__(self, **options):
        self.exporter, self.reader = InMemorySpanExporter(), InMemoryMetricReader()
        traces = TracerProvider(shutdown_on_exit=False)
        traces.add_span_processor(SimpleSpanProcessor(self.exporter))
        meters = MeterProvider([self.reader], shutdown_on_exit=False)
        self.span = traces.get_tracer("test").start_as_current_span
        self.plugins = [OpenTelemetry(tracer_provider=traces, meter_provider=meters, **options)]

    def run(self, spec, input="go", **options):
        return run_agent(spec, input, plugins=self.plugins, **options).result

    @property
    def spans(self):
        return self.exporter.get_finished_spans()

    def tree(self, parent=None):
        below = [s for s in self.spans if (s.parent and s.parent.span_id) == parent]
        return sorted((span.name, self.tree(span.context.span_id)) for span in below)

    def errors(self):
        return {s.name: s.attributes["error.type"] for s in self.spans if not s.status.is_ok}

    def everything(self):
        return "".join(span.to_json() for span in self.spans)


def family(look):
    def spec(id, calls, **fields):
        model = ScriptedModel(lambda r: calls if len(r.messages) == 1 else "done", "openai-chat:m")
        return AgentSpec(id=id, model=model, **fields)

    def twice(name):
        return [call("task", agent_type=name, prompt="go")] * 2

    leaf = spec("leaf", call("look"), tools=[look])
    registry = static_registry(
        {"mid": spec("mid", twice("leaf"), subagents=["leaf"]), "leaf": leaf}
    )
    return spec("top", twice("mid"), subagents=["mid"]), registry


def check_tree(telemetry):
    def agent(name, *calls):
        return f"invoke_agent {name}", [("chat m", []), ("chat m", []), *calls]

    leaf = agent("leaf", ("execute_tool look", [("query", [])]))
    mid = agent("mid", *[("execute_tool task", [leaf])] * 2)
    assert telemetry.tree() == [("caller", [agent("top", *[("execute_tool task", [mid])] * 2)])]
    assert not telemetry.errors()


def test_the_span_tree_from_blocking_code():
    telemetry = Telemetry()

    def look():
        with telemetry.span("query"):
            return "seen"

    spec, registry = family(look)
    with telemetry.span("caller"):
        telemetry.run(spec, agent_registry=registry, storage=MemoryStorage()).wait().unwrap()
    check_tree(telemetry)


def test_the_span_tree_with_four_subagents_at_once(on_loop, caplog):
    telemetry = Telemetry()

    async def main():
        arrived, everyone = [], anyio.Event()

        async def look():
            arrived.append(1)
            if len(arrived) == 4:
                everyone.set()
            await everyone.wait()
            with telemetry.span("query"):
                return "seen"

        spec, registry = family(look)
        with telemetry.span("caller"):
            (await telemetry.run(spec, agent_registry=registry)).unwrap()

    on_loop(main)
    check_tree(telemetry)
    assert not caplog.records


def test_a_pause_below_is_no_error():
    telemetry = Telemetry()
    spec, registry = family(tool(lambda: "seen", name="look", needs_approval=True))
    telemetry.run(spec, agent_registry=registry, storage=MemoryStorage()).wait()
    assert telemetry.spans[-1].attributes["drover.run.status"] == "paused"
    assert not telemetry.errors()


def test_a_request_has_attributes_and_metrics_and_no_content():
    telemetry, model = Telemetry(), ScriptedModel(["private"], "google:gemini-x")
    spec = AgentSpec(id="a", model=model, system_prompt="private", settings={"temperature": 0.5})
    telemetry.run(spec, "private", run_id="r", storage=MemoryStorage(), conversation_id="c").wait()
    chat, agent = telemetry.spans
    assert (chat.kind, agent.kind) == (SpanKind.CLIENT, SpanKind.INTERNAL)
    assert dict(chat.attributes) == {
        "drover.run.id": "r",
        "gen_ai.conversation.id": "c",
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "gcp.gemini",
        "gen_ai.request.model": "gemini-x",
        "gen_ai.request.temperature": 0.5,
        "gen_ai.response.finish_reasons": ("stop",),
        "gen_ai.usage.input_tokens": 1,
        "gen_ai.usage.output_tokens": 1,
    }
    assert "private" not in telemetry.everything()
    [scope] = telemetry.reader.get_metrics_data().resource_metrics[0].scope_metrics
    assert {metric.name: len(metric.data.data_points) for metric in scope.metrics} == {
        "gen_ai.client.inference.duration": 1,
        "gen_ai.client.inference.usage.input_tokens": 1,
        "gen_ai.client.inference.usage.output_tokens": 1,
        "gen_ai.client.operation.duration": 1,
        "gen_ai.client.token.usage": 2,
        "gen_ai.invoke_agent.duration": 1,
    }


def test_errors_show_their_type_alone_even_with_content(agent):
    def refuse():
        raise ToolError("hunter2")

    async def stall():
        await anyio.sleep_forever()

    telemetry, tools = Telemetry(content=True), [refuse, tool(stall, timeout=0.05)]
    telemetry.run(agent([call("refuse"), call("stall")], ModelError("hunter2"), tools=tools)).wait()
    assert telemetry.errors() == {
        "execute_tool refuse": "ToolError",
        "execute_tool stall": "CancelledError",
        "chat test": "ModelError",
        "invoke_agent test": "ModelError",
    }
    assert "hunter2" not in telemetry.everything()


def test_content_is_recorded_when_asked_for_without_env_values(agent):
    def look(q: str):
        return {"found": SECRET, "raw": json.dumps(SECRET), "long": "x" * 100_000}

    telemetry = Telemetry(content=True)
    spec = agent(call("look", q=SECRET), "done", tools=[look])
    telemetry.run(spec, f"Use {SECRET}", env={"KEY": SECRET}).wait().unwrap()
    first, looked, *_ = (span.attributes for span in telemetry.spans)
    assert json.loads(first["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "Use [env:KEY]"}]}
    ]
    assert len(json.loads(looked["gen_ai.tool.call.result"])["long"]) == 16_384
    assert "hunter2" not in telemetry.everything()


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry", None)
    with pytest.raises(ConfigError, match=r"pip install .drover-agents\[otel\]"):
        OpenTelemetry()
