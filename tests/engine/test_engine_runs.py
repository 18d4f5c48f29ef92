"""A whole run: its quota, its services, its prompt and its events."""

import dataclasses
import json
from collections.abc import AsyncIterator

import anyio
import pytest

from drover import (
    AbortSignal,
    AssistantDelta,
    Context,
    Layer,
    ModelError,
    ModelResponse,
    Quota,
    RunContext,
    RunEnd,
    Service,
    Stack,
    Thinking,
    ToolCallStart,
    Usage,
    run_agent,
)
from drover.testing import call


class Db:
    name = "orders"


def query(db: Service[Db]):
    return db.name


def noop():
    pass


async def stall():
    await anyio.sleep_forever()


@pytest.mark.parametrize(
    ("limit", "turns"),
    [({}, 50), ({"max_turns": 3}, 3), ({"max_tokens": 25}, 3), ({"max_cost_usd": 1}, 2)],
)
def test_a_quota_ends_the_run_with_every_call_answered(agent, limit, turns):
    reply = ModelResponse([call("noop")], usage=Usage(7, 3, cost_usd=0.5))
    result = run_agent(agent(*[reply] * 60, tools=[noop], quota=Quota(**limit)), "go").result.wait()
    assert (result.status, result.error.tag) == ("quota", "QuotaExceededError")
    assert next(iter(limit), "max_turns") in result.error.message
    assert (result.turns, result.usage.total_tokens) == (turns, 10 * turns)
    assert result.messages[-1].role == "tool"


def test_an_answer_on_the_last_turn_allowed_succeeds(agent):
    spec = agent("ok", quota=Quota(max_turns=1, max_tokens=1))
    assert run_agent(spec, "go").result.wait().output == "ok"


def test_a_cost_quota_with_no_known_price_is_not_ignored(agent):
    spec = agent(call("noop"), "ok", tools=[noop], quota=Quota(max_cost_usd=1))
    assert run_agent(spec, "go").result.wait().error.tag == "ConfigError"


@pytest.mark.parametrize(
    "reply",
    [
        lambda request: stall(),
        call("stall"),
        [call("stall")] * 2,
        ModelError("busy", retryable=True, retry_after=100),
    ],
    ids=["model", "tool", "tools", "backoff"],
)
def test_max_seconds_cuts_whatever_is_under_way(agent, on_loop, reply):
    async def main():
        spec = agent(reply, tools=[stall], quota=Quota(max_seconds=0.02))
        return await run_agent(spec, "go").result

    result = on_loop(main)
    assert result.status == "quota" and "max_seconds" in result.error.message


@pytest.mark.parametrize(
    "services", [{Db: Db()}, Context({Db: Db()}), Stack.of(Layer.value(Db, Db()))], ids=type
)
def test_a_tool_gets_its_service(agent, services):
    handle = run_agent(agent(call("query"), "ok", tools=[query]), "go", services=services)
    assert handle.result.wait().messages[2].content == "orders"


@pytest.mark.parametrize("services", [None, {int: 1}, Stack()], ids=repr)
def test_a_missing_service_fails_before_any_request(agent, services):
    spec = agent("unused", tools=[query])
    error = run_agent(spec, "go", services=services).result.wait().error
    assert error.tag == "ConfigError" and "Db" in error.message and not spec.model.requests


@pytest.mark.parametrize("ending", ["success", "error", "abort", "loop ends"])
def test_a_stack_is_released_before_the_result(agent, on_loop, ending):
    log = []

    @Layer.of
    async def db() -> AsyncIterator[Db]:
        log.append("opened")
        yield Db()
        await anyio.sleep(0.001)
        log.append("released")

    async def main():
        asked = anyio.Event()
        last = {"success": "ok", "error": ModelError("no")}.get(
            ending, lambda request: asked.set() or stall()
        )
        handle = run_agent(agent(call("query"), last, tools=[query]), "go", services=Stack.of(db))
        if callable(last):
            await asked.wait()
        if ending == "abort":
            handle.abort()
        if ending != "loop ends":
            await handle.result
            assert log == ["opened", "released"]
        return handle

    result = on_loop(main).result.wait(0)
    assert result.status == (ending if ending in ("success", "error") else "cancelled")
    assert result.turns and log == ["opened", "released"]


@pytest.mark.parametrize("stalls", ["service", "prompt"])
def test_abort_cuts_a_run_that_is_still_opening(agent, on_loop, stalls):
    signal = AbortSignal()

    async def hang() -> Db:
        signal.abort()
        await stall()

    async def main():
        services = Stack.of(Layer.of(hang)) if stalls == "service" else None
        spec = agent("unused", system_prompt=lambda context: hang())
        return await run_agent(spec, "go", services=services, signal=signal).result

    assert on_loop(main).status == "cancelled"


@pytest.mark.parametrize("is_async", [False, True])
def test_a_system_prompt_is_computed_once_from_the_context(agent, is_async):
    computed = []

    def prompt(context: RunContext):
        computed.append(context.run_id)
        return f"{context.meta['user']} in {context.services[Db].name}"

    async def prompt_async(context):
        return prompt(context)

    spec = agent(call("x"), "ok", system_prompt=prompt_async if is_async else prompt)
    run_agent(spec, "go", run_id="r1", meta={"user": "Ada"}, services={Db: Db()}).result.wait()
    assert [request.system_prompt for request in spec.model.requests] == ["Ada in orders"] * 2
    assert computed == ["r1"]


@pytest.mark.parametrize("prompt", [lambda context: {}["s3cret"], lambda context: None])
def test_a_broken_system_prompt_is_a_config_error(agent, prompt):
    error = run_agent(agent("unused", system_prompt=prompt), "go").result.wait().error
    assert error.tag == "ConfigError" and "s3cret" not in error.message


@pytest.fixture
def events(agent):
    busy = ModelError("busy", retryable=True, retry_after=0)
    spec = agent(busy, [Thinking("Hm."), call("noop")], "Hi \ud800", tools=[noop])
    return list(run_agent(spec, "go", run_id="r1").events)


def test_events_tell_the_run_in_order(events):
    assert " ".join(event.kind for event in events) == (
        "run_start turn_start model_retry thinking_delta thinking usage tool_call_start "
        "tool_call_end turn_start assistant_delta assistant_delta assistant_text usage run_end"
    )


def test_events_are_frozen_and_turn_into_json(events):
    for event in events:
        data = json.loads(event.to_json())
        assert (data["kind"], data["run_id"], data["time"]) == (event.kind, "r1", event.time)
        with pytest.raises(dataclasses.FrozenInstanceError):
            event.run_id = "other"


def test_events_work_with_match(events):
    seen = []
    for event in events:
        match event:
            case AssistantDelta(text) | ToolCallStart(tool_name=text) | RunEnd(text):
                seen.append(text)
    assert seen == ["noop", "Hi", " \ufffd", "success"]
