"""Settings, aliases and fallback, and what a run costs."""

import dataclasses
import json
import pickle

import pytest
from pydantic import TypeAdapter

from drover import (
    AgentSpec,
    Alias,
    ConfigError,
    MemoryStorage,
    ModelError,
    ModelResponse,
    ModelSettings,
    Price,
    Quota,
    Text,
    ToolCall,
    Usage,
    run_agent,
)
from drover.testing import ScriptedModel, call

BUSY = ModelError("Busy.", retryable=True, retry_after=0)
REFUSED = ModelError("Bad key.")


def ping():
    return "pong"


def run(entry, aliases=None, storage=None, **fields):
    spec = AgentSpec(id="a", model="main", tools=[ping], **fields)
    aliases = {"main": entry, **(aliases or {})}
    handle = run_agent(spec, "go", model_aliases=aliases, storage=storage)
    return handle.result.wait(), list(handle.events)


def test_an_aliass_settings_win_over_the_specs_and_extras_are_merged():
    model = ScriptedModel(["ok"])
    own = {"temperature": 0, "extra_body": {"a": {"x": 1}}, "extra_headers": {"X-A": "1"}}
    base = ModelSettings(temperature=1, stop=["."], extra_body={"a": {"y": 2}})
    run("inner", {"inner": Alias(model, own)}, settings=base)
    assert model.requests[0].settings == ModelSettings(
        temperature=0, stop=["."], extra_body={"a": {"x": 1, "y": 2}}, extra_headers={"x-a": "1"}
    )


@pytest.mark.parametrize("failure", [BUSY, REFUSED, RuntimeError()])
def test_a_failure_falls_to_the_next_model_at_once_and_an_event_names_it(failure):
    first, second = ScriptedModel([failure], "a:1"), ScriptedModel(["ok"], "b:2")
    result, events = run([first, second])
    assert (result.output, result.turns) == ("ok", 1)
    assert [event.delay for event in events if event.kind == "model_retry"] == [0]
    assert [event.model for event in events if event.kind == "usage"] == ["b:2"]


def test_only_a_model_that_waiting_can_mend_is_asked_again():
    first, second = ScriptedModel([BUSY, BUSY, "ok"]), ScriptedModel([REFUSED])
    assert run([first, second])[0].output == "ok"
    assert (len(first.requests), len(second.requests)) == (3, 1)


@pytest.mark.parametrize(("seconds", "asked"), [(3600, 1), (0, 3)])
def test_a_model_that_is_down_is_left_alone_for_a_while(monkeypatch, seconds, asked):
    monkeypatch.setattr("drover_effect.engine.routes.STAND_IN_SECONDS", seconds)
    first, second = ScriptedModel(lambda _: BUSY), ScriptedModel([call("ping"), call("ping"), "ok"])
    assert run([first, second])[0].output == "ok"
    assert len(first.requests) == asked


def test_the_first_model_is_asked_again_as_soon_as_its_stand_in_fails():
    first, second = ScriptedModel([BUSY, "ok"]), ScriptedModel([call("ping"), REFUSED])
    assert run([first, second])[0].output == "ok"


def test_when_all_fail_the_error_gives_each_reason():
    first, second = ScriptedModel(lambda _: BUSY), ScriptedModel([REFUSED])
    result, _ = run([first, second], settings={"max_retries": 1})
    assert "Busy." in result.error.message and "Bad key." in result.error.message
    assert len(first.requests) == 2


def test_a_refusal_does_not_fall_back():
    second = ScriptedModel(["ok"])
    result, _ = run([ScriptedModel([ModelResponse([Text("No.")], "refusal")]), second])
    assert (result.error.tag, second.requests) == ("ModelError", [])


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ("other", "main -> other"),
        ([], "at least one"),
        (3, "not this int"),
        ("nowhere:m", "Unknown model"),
        (Alias(ScriptedModel([]), {"tool_choice": "pong"}), "tool_choice"),
    ],
)
def test_a_malformed_alias_fails_before_any_request(entry, reason):
    result, _ = run(entry, {"other": "main"})
    assert result.error.tag == "ConfigError" and reason in result.error.message


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": "hot"},
        {"max_tokens": 5},
        {"max_output_tokens": 0},
        {"reasoning_effort": "lots"},
        {"stop": "."},
        {"tool_choice": "required"},
        {"extra_headers": {"x": "secret\r\nhost: elsewhere"}},
        {"extra_body": {"a": object()}},
        {"price": 3},
    ],
)
def test_a_malformed_setting_is_refused_by_name(settings):
    with pytest.raises(ConfigError, match=next(iter(settings))) as refusal:
        AgentSpec(id="a", model="a:b", settings=settings)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("choice", ["required", "ping"])
def test_a_forced_call_is_forced_only_until_one_is_made(choice):
    model = ScriptedModel([call("ping"), "ok"])
    run(model, settings={"tool_choice": choice})
    assert [request.settings.tool_choice for request in model.requests] == [choice, None]


class Listed(ScriptedModel):
    """Costs a dollar for each output token."""

    asked = 0

    def price(self, usage):
        self.asked += 1
        return float(usage.output_tokens)


def test_a_cost_is_worked_out_only_when_it_is_read():
    model = Listed([call("ping"), call("ping"), "ok"])
    result, _ = run(model)
    assert model.asked == 0
    assert (result.usage.cost_usd, result.usage.cost_usd, model.asked) == (3, 3, 3)


@pytest.mark.parametrize(
    "read",
    [
        lambda usage: dataclasses.asdict(usage)["cost_usd"],
        lambda usage: json.loads(TypeAdapter(Usage).dump_json(usage))["cost_usd"],
        lambda usage: pickle.loads(pickle.dumps(usage)).cost_usd,
        lambda usage: (Usage(1, 1, cost_usd=0) + usage).cost_usd,
    ],
)
def test_every_way_of_reading_a_usage_gives_its_cost(read):
    assert read(run(Listed(["ok"]))[0].usage) == 1


def test_the_cost_is_stored():
    storage = MemoryStorage()
    result, _ = run(Listed([call("ping"), "ok"]), storage=storage)
    assert storage.get_run(result.run_id).usage.cost_usd == 2


def test_a_given_price_counts_cached_tokens_apart():
    usage = Usage(1_000_000, 2_000_000, cache_read_tokens=500_000, cost_usd=99)
    model = ScriptedModel([ModelResponse([Text("ok")], usage=usage)])
    result, _ = run(model, settings={"price": Price(2, 10, cache_read=1)})
    assert result.usage.cost_usd == 21.5


def test_max_cost_ends_the_run():
    result, _ = run(Listed(lambda _: call("ping")), quota=Quota(max_cost_usd=2.5))
    assert (result.status, result.turns) == ("quota", 3)


def test_under_max_cost_every_fallback_needs_a_price_before_the_first_request():
    first, unlisted = Listed(["ok"]), Listed(["ok"], "b:unlisted")
    unlisted.price = lambda usage: None
    result, _ = run([first, unlisted], quota=Quota(max_cost_usd=1))
    assert (result.error.tag, first.requests) == ("ConfigError", [])
    assert "b:unlisted" in result.error.message


@pytest.mark.parametrize("model", [ScriptedModel, Listed])
def test_under_max_cost_a_response_of_unknown_cost_is_never_free(model):
    uncounted = ModelResponse([ToolCall("ping")])
    result, events = run(model([uncounted, "ok"]), quota=Quota(max_cost_usd=1))
    assert result.error.tag == "ConfigError"
    assert "tool_call_start" not in [event.kind for event in events]
