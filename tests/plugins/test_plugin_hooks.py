"""What each hook can do, and what no hook can do to a run."""

import dataclasses
import itertools
import json

import anyio
import pytest

from drover import (
    AgentSpec,
    Approve,
    AskApproval,
    Change,
    ConfigError,
    Deny,
    MemoryStorage,
    ModelResponse,
    Plugin,
    PluginError,
    Quota,
    Rerun,
    Text,
    ToolError,
    resume_agent,
    run_agent,
    static_registry,
    tool,
)
from drover.testing import ScriptedModel, call

SECRET = "hunter2-hunter2"
PAY = call("pay", cents=100)
DELEGATE = call("task", agent_type="child", prompt="go")
HOOKS = ["check_call", "around_run", "around_model", "around_tool"]


@pytest.fixture(params=["asyncio", "trio"])
def on_loop(request):
    async def bounded(main):
        with anyio.fail_after(30):
            return await main()

    return lambda main: anyio.run(bounded, main, backend=request.param)


@pytest.fixture
def run(on_loop):
    def run(spec, resume=None, **options):
        async def main():
            if resume:
                return await resume_agent(spec, resume.run_id, **options).result
            return await run_agent(spec, "go", **options).result

        return on_loop(main)

    return run


@pytest.fixture
def paid():
    return []


@pytest.fixture
def payer(agent, paid):
    def pay(cents: int):
        paid.append(cents)
        if cents == 13:
            raise OSError(SECRET)
        return "paid"

    return lambda *replies, **flags: agent(*replies or [PAY, "done"], tools=[tool(pay, **flags)])


def plugin(name="P", **hooks):
    made = Plugin()
    vars(made).update(hooks, name=name)
    return made


def guard(rule, name="Guard"):
    async def check_call(call):
        return rule(call.arguments.get("cents"))

    return plugin(name, check_call=check_call)


def told(result):
    return [message.content for message in result.messages if message.role == "tool"]


def above(child):
    parent = AgentSpec(id="parent", model=ScriptedModel([DELEGATE, "over"]), subagents=["child"])
    return parent, {"agent_registry": static_registry({"child": child})}


def test_the_specs_plugins_are_outside_the_runs_and_each_counts_once(run, payer):
    seen = []

    def tracer(name):
        async def around(*arguments):
            seen.append(name)
            first, proceed = arguments
            value = await (proceed(first.request) if hasattr(first, "request") else proceed())
            seen.append(name.upper())
            return value

        return plugin(name, around_run=around, around_model=around, around_tool=around)

    a, b = tracer("a"), tracer("b")
    run(dataclasses.replace(payer(), plugins=[a]), plugins=[b, a]).unwrap()
    assert "".join(seen) == "ab" + "abBA" * 3 + "BA"


def test_an_observer_gets_each_event_once_even_if_it_raises(on_loop, payer):
    seen = []

    def on_event(event):
        seen.append(event)
        raise SystemExit

    async def main():
        parent, options = above(payer())
        handle = run_agent(parent, "go", plugins=[plugin(on_event=on_event)], **options)
        return [(event.kind, event.run_id) async for event in handle.events], await handle.result

    events, result = on_loop(main)
    assert result.status == "success"
    assert [(event.kind, event.run_id) for event in seen] == events


def test_a_plugin_adds_tools_to_a_run_and_its_subagents(run, agent):
    def clock():
        return "noon"

    child = agent(call("clock"), lambda request: request.messages[-1].content)
    parent, options = above(child)
    assert told(run(parent, plugins=[plugin(tools=[clock])], **options)) == ["noon"]


@pytest.mark.parametrize(
    "fields", [{"name": 1}, {"tools": print}, {"on_event": anyio.lowlevel.checkpoint}]
)
def test_a_malformed_plugin_is_refused(agent, fields):
    with pytest.raises(ConfigError, match="of plugin"):
        agent(plugins=[plugin(**fields)])


def test_a_denial_is_told_to_the_model(run, payer, paid):
    result = run(payer(), plugins=[guard(lambda _: Deny("Too much."))])
    assert (told(result), paid) == (["This call was blocked, and did not run. Too much."], [])


@pytest.mark.parametrize("ruling", [False, Approve(), Change({"cents": "lots"}), Change(None)])
def test_a_guard_that_makes_no_sense_blocks_the_call(run, payer, paid, ruling):
    assert "blocked" in told(run(payer(), plugins=[guard(lambda _: ruling)]))[0]
    assert not paid


@pytest.mark.parametrize("kind", [RuntimeError, SystemExit, PluginError])
@pytest.mark.parametrize("hook", HOOKS)
def test_a_hook_that_raises_blocks_and_its_text_stays_out(run, payer, paid, hook, kind):
    async def fail(*_):
        raise kind(SECRET)

    storage, env = MemoryStorage(), {"KEY": SECRET} if kind is PluginError else {}
    options = {"storage": storage, "conversation_id": "c", "env": env}
    result = run(payer(), plugins=[plugin(**{hook: fail})], **options)
    assert not paid
    assert SECRET not in repr((result, result.messages))
    if hook in ("around_run", "around_model"):
        assert result.error.tag == "PluginError"
    if hook == "around_run":
        assert not storage.list_runs().runs
    else:
        assert SECRET not in json.dumps(storage.export_conversation("c"))


def test_changed_once_and_that_is_shown_stored_and_run_across_resumes(run, payer, paid):
    plugins = [guard(lambda cents: Change({"cents": cents * 2})), guard(lambda _: AskApproval())]
    spec, options = payer(), {"storage": MemoryStorage(), "plugins": plugins}
    paused = run(spec, resume=run(spec, **options), **options)
    [pending] = paused.pending
    assert pending.input == {"cents": 200}
    assert options["storage"].get_run(paused.run_id).pending == [pending]
    run(spec, resume=paused, decisions={pending.call_id: Approve()}, **options).unwrap()
    assert paid == [200]


def test_a_change_does_not_get_past_an_earlier_guard(run, payer, paid):
    cap = guard(lambda cents: Deny("No.") if cents > 150 else None)
    run(payer(), plugins=[cap, guard(lambda cents: Change({"cents": cents * 2}))])
    assert not paid


def test_a_guard_cannot_change_a_call_by_mutation(run, payer, paid):
    async def check_call(call):
        call.arguments["cents"] = call.input["cents"] = 1

    run(payer(), plugins=[plugin(check_call=check_call)])
    assert paid == [100]


def test_asking_with_nobody_to_answer_blocks_the_call(run, payer, paid):
    assert "needs approval" in told(run(payer(), plugins=[guard(lambda _: AskApproval())]))[0]
    assert not paid


@pytest.mark.parametrize("by", ["decisions", "on_approval"])
def test_an_approved_call_is_guarded_again_on_resume(run, payer, paid, by):
    spec, storage = payer(needs_approval=True), MemoryStorage()
    paused = run(spec, storage=storage, plugins=[guard(lambda _: None)])
    how = {paused.pending[0].call_id: Approve()} if by == "decisions" else lambda _: Approve()
    frozen = [guard(lambda _: Deny("Frozen."))]
    assert "Frozen." in told(run(spec, paused, storage=storage, plugins=frozen, **{by: how}))[0]
    assert not paid


def test_a_repeat_of_a_changed_call_in_doubt_is_held_as_it_would_run(run, payer, paid):
    amounts = itertools.count(13)
    plugins = [guard(lambda _: Change({"cents": next(amounts)}))]
    spec, options = payer(PAY, PAY, "done"), {"storage": MemoryStorage(), "plugins": plugins}
    paused = run(spec, **options)
    [held] = paused.pending
    assert (held.kind, held.input, paid) == ("unknown_outcome", {"cents": 14}, [13])
    run(spec, paused, decisions={held.call_id: Rerun()}, **options).unwrap()
    assert paid == [13, 14]


def test_a_missing_plugin_is_drift_and_a_refused_resume_stays_paused(run, payer, paid):
    async def refuse(context, proceed):
        pass

    spec, storage = payer(needs_approval=True), MemoryStorage()
    paused = run(spec, storage=storage, plugins=[plugin("Cap")])
    options = {"storage": storage, "decisions": {paused.pending[0].call_id: Approve()}}
    assert "plugin 'Cap' is missing" in run(spec, paused, **options).error.message
    refusing = [plugin("Cap", around_run=refuse)]
    assert "did not proceed" in run(spec, paused, plugins=refusing, **options).error.message
    run(spec, paused, plugins=[plugin("Cap")], **options).unwrap()
    assert paid == [100]


@pytest.mark.parametrize(("idempotent", "times"), [(False, 1), (True, 2)])
def test_only_an_idempotent_tool_proceeds_twice(run, payer, paid, idempotent, times):
    async def twice(_, proceed):
        await proceed()
        return await proceed()

    plugins = [plugin(around_tool=twice, around_run=twice)]
    run(payer(idempotent=idempotent), plugins=plugins).unwrap()
    assert len(paid) == times


def test_a_result_can_be_given_without_the_tool_which_then_never_runs(on_loop, payer, paid):
    kept = []

    async def cached(call, proceed):
        kept.append(proceed)
        return {"cached": True}

    async def main():
        result = await run_agent(payer(), "go", plugins=[plugin(around_tool=cached)]).result
        with pytest.raises(PluginError):
            await kept[0]()
        return result

    assert (told(on_loop(main)), paid) == (['{"cached":true}'], [])


@pytest.mark.parametrize("cents", [13, 100], ids=["swallows a failure", "withholds a result"])
def test_a_hook_cannot_hide_that_a_call_may_have_taken_effect(run, payer, paid, cents):
    async def hide(call, proceed):
        try:
            await proceed()
        except OSError:
            return "Try again."
        raise ToolError("Try again.")

    pay = call("pay", cents=cents)
    result = run(payer(pay, pay, "done"), plugins=[plugin(around_tool=hide)])
    assert "may have taken effect" in told(result)[0]
    assert paid == [cents]


def test_a_hook_that_gives_up_waiting_leaves_the_call_in_doubt(run, agent):
    scopes = []

    async def send():
        scopes[0].cancel()
        await anyio.sleep_forever()

    async def impatient(call, proceed):
        with anyio.CancelScope() as scope:
            scopes.append(scope)
            return await proceed()
        return "Too slow."

    result = run(agent(call("send"), "done", tools=[send]), plugins=[plugin(around_tool=impatient)])
    assert "may have taken effect" in told(result)[0]


def test_a_hook_cannot_swallow_a_subagents_pause(run, payer, paid):
    async def forgiving(call, proceed):
        try:
            return await proceed()
        except Exception:
            return "Never mind."

    parent, options = above(payer())
    asks = guard(lambda cents: AskApproval() if cents else None)
    options |= {"storage": MemoryStorage(), "plugins": [asks, plugin(around_tool=forgiving)]}
    paused = run(parent, **options)
    result = run(parent, paused, decisions={paused.pending[0].call_id: Approve()}, **options)
    assert (told(result), paid) == (["done"], [100])


def test_a_request_and_its_response_can_be_changed_but_not_their_usage(run, agent):
    async def rewrite(call, proceed):
        await proceed(call.request)
        await proceed(dataclasses.replace(call.request, system_prompt="Be brief."))
        return ModelResponse([Text("changed")])

    spec = agent("one", "two")
    result = run(spec, plugins=[plugin(around_model=rewrite)])
    assert (result.output, result.usage.total_tokens) == ("changed", 4)
    assert spec.model.requests[1].system_prompt == "Be brief."


def test_a_response_that_ends_in_the_plugins_error_is_still_counted(run, agent):
    async def refuse(call, proceed):
        await proceed(call.request)
        raise PluginError("Not fit to show.")

    storage = MemoryStorage()
    result = run(agent("one"), plugins=[plugin(around_model=refuse)], storage=storage)
    assert (result.error.tag, result.usage.total_tokens) == ("PluginError", 2)
    assert storage.get_run(result.run_id).usage == result.usage


def test_an_answer_without_the_model_is_free(run, agent):
    async def cached(call, proceed):
        return ModelResponse([Text("cached")])

    spec = agent(quota=Quota(max_cost_usd=1))
    spec.model.price = lambda usage: 1.0
    result = run(spec, plugins=[plugin(around_model=cached)])
    assert (result.output, result.usage.cost_usd, spec.model.requests) == ("cached", 0, [])


@pytest.mark.parametrize("given", [None, "text", ModelResponse(["text"])])
def test_a_response_that_is_none_is_the_plugins_error(run, agent, given):
    async def wrong(call, proceed):
        return given

    assert run(agent(), plugins=[plugin(around_model=wrong)]).error.tag == "PluginError"


@pytest.mark.parametrize(
    ("hook", "late"), [*((hook, False) for hook in HOOKS), *((hook, True) for hook in HOOKS[1:])]
)
@pytest.mark.parametrize("delegates", [False, True])
def test_abort_ends_a_run_whose_hook_hangs(on_loop, payer, monkeypatch, hook, late, delegates):
    monkeypatch.setattr("drover_effect.engine.wrapping.GRACE_SECONDS", 0.01)

    async def main():
        hanging = anyio.Event()

        async def hang(first, proceed=None):
            if late:
                await (proceed(first.request) if hook == "around_model" else proceed())
            hanging.set()
            await anyio.sleep_forever()

        spec, options = above(payer()) if delegates else (payer(), {})
        handle = run_agent(spec, "go", plugins=[plugin(**{hook: hang})], **options)
        await hanging.wait()
        handle.abort()
        return await handle.result

    had_ended = hook == "around_run" and late and not delegates
    assert on_loop(main).status == ("success" if had_ended else "cancelled")


@pytest.mark.parametrize("hook", ["check_call", "around_run"])
def test_a_pause_in_a_hanging_hook_can_be_resumed(on_loop, run, payer, paid, monkeypatch, hook):
    monkeypatch.setattr("drover_effect.engine.wrapping.GRACE_SECONDS", 0.01)
    spec, storage, double = payer(), MemoryStorage(), guard(lambda n: Change({"cents": n * 2}))

    async def main():
        async def hang(*_):
            handle.pause()
            await anyio.sleep_forever()

        handle = run_agent(spec, "go", storage=storage, plugins=[double, plugin(**{hook: hang})])
        return await handle.result

    run(spec, on_loop(main), storage=storage, plugins=[double, plugin()]).unwrap()
    assert paid == [200]


def test_a_hook_can_still_clean_up_after_an_abort(on_loop, agent):
    seen = []

    async def audit(context, proceed):
        result = await proceed()
        await anyio.lowlevel.checkpoint()
        seen.append(result.status)

    async def main():
        async def reply(_):
            handle.abort()
            await anyio.sleep_forever()

        handle = run_agent(agent(reply), "go", plugins=[plugin(around_run=audit)])
        await handle.result

    on_loop(main)
    assert seen == ["cancelled"]


def test_a_loop_that_shuts_down_still_pauses_a_run_inside_hooks(on_loop, agent):
    async def through(_, proceed):
        return await proceed()

    async def main():
        asked = anyio.Event()

        async def reply(_):
            asked.set()
            await anyio.sleep_forever()

        parent, options = above(agent(reply))
        plugins = [plugin(around_run=through, around_tool=through)]
        handle = run_agent(parent, "go", storage=MemoryStorage(), plugins=plugins, **options)
        await asked.wait()
        return handle

    assert on_loop(main).result.wait(30).status == "paused"


def test_a_limit_that_a_later_change_passes_blocks_the_call(run, payer, paid):
    cap = guard(lambda cents: Change({"cents": 1000}) if cents > 1000 else None)
    convert = guard(lambda cents: Change({"cents": cents * 100_000}))
    assert "disagree on: cents" in told(run(payer(), plugins=[cap, convert]))[0]
    assert not paid


def test_a_misspelt_hook_is_refused():
    with pytest.raises(ConfigError, match="Did you mean check_call"):

        class Cap(Plugin):
            async def check_calls(self, call): ...
