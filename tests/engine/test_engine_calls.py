"""The calls of a turn: their order, their failures and their approvals."""

import threading

import anyio
import pytest

from drover import Approve, Deny, Layer, Quota, RunContext, Stack, ToolError, run_agent, tool
from drover.testing import call
from drover_effect import limits

pytestmark = pytest.mark.parametrize("on_loop", ["asyncio", "trio"], indirect=True)


def said(result):
    return [message.content for message in result.messages if message.role == "tool"]


@pytest.fixture
def finish(on_loop):
    """Runs a spec to its end, and gives the result and the events."""

    def run(spec, **options):
        async def main():
            handle = run_agent(spec, "go", **options)
            return await handle.result, list(handle.events)

        return on_loop(main)

    return run


def test_calls_run_together_up_to_a_bound_and_answer_in_call_order(agent, on_loop):
    numbers, gates, peaks = range(limits.CONCURRENT_CALLS + 8), [], []

    async def work(n: int):
        gates.append(gate := anyio.Event())
        peaks.append(len(gates))
        await gate.wait()
        return n

    async def main():
        handle = run_agent(agent([call("work", n=n) for n in numbers], "ok", tools=[work]), "go")
        for _ in numbers:
            for _ in range(50):  # Steps enough for every call that can start.
                await anyio.lowlevel.checkpoint()
            gates.pop().set()  # The last to start ends first.
        return await handle.result

    assert said(on_loop(main)) == [str(n) for n in numbers]
    assert max(peaks) == limits.CONCURRENT_CALLS


def test_sync_calls_run_together(agent, finish):
    barrier = threading.Barrier(3)

    def meet():
        return barrier.wait(30)

    result, _ = finish(agent([call("meet")] * 3, "ok", tools=[meet]))
    assert sorted(said(result)) == ["0", "1", "2"]


def test_a_sync_tool_may_return_a_coroutine(agent, finish):
    def wrapper():
        return anyio.to_thread.run_sync(str, "awaited")

    assert said(finish(agent(call("wrapper"), "ok", tools=[wrapper]))[0]) == ["awaited"]


def test_a_sequential_call_runs_alone_in_call_order(agent, finish):
    log = []

    async def work(n: int):
        log.append(n)
        await anyio.sleep(0.001)
        log.append(n)

    names = ["work", "work", "alone", "alone", "work"]
    tools = [work, tool(work, name="alone", sequential=True)]
    finish(agent([call(name, n=n) for n, name in enumerate(names)], "ok", tools=tools))
    assert (sorted(log[:4]), log[4:]) == ([0, 0, 1, 1], [2, 2, 3, 3, 4, 4])


def test_unknown_tools_and_bad_arguments_go_back_to_the_model(agent, finish):
    def double(n: int):
        return 2 * n

    calls = [call("triple", n=1), call("double", n="x"), call("double", n=2)]
    unknown, bad, good = said(finish(agent(calls, "ok", tools=[double]))[0])
    assert "double" in unknown and "did not run" in bad and good == "4"


@pytest.mark.parametrize("idempotent", [False, True])
@pytest.mark.parametrize("failure", ["timeout", "exception", "ToolError"])
def test_a_call_in_doubt_is_never_repeated(agent, finish, failure, idempotent):
    @tool(idempotent=idempotent, timeout=0.01 if failure == "timeout" else None)
    async def refund(cents: int, note: str = ""):
        if failure == "timeout":
            await anyio.sleep_forever()
        raise ToolError("declined") if failure == "ToolError" else OSError()

    calls = [{"cents": 5}, {"note": "", "cents": "5"}, {"cents": 6}]
    result, events = finish(agent(*[call("refund", **c) for c in calls], "ok", tools=[refund]))
    in_doubt = not idempotent and failure != "ToolError"
    first, repeat, _ = said(result)
    assert ("may have taken effect" in first) == ("did not run" in repeat) == in_doubt
    assert ("timed out" in first) == (failure == "timeout")
    assert [event.kind for event in events].count("tool_call_start") == 3 - in_doubt


def test_a_timeout_does_not_wait_for_a_sync_tool(agent, finish):
    gate = threading.Event()
    spec = agent(call("slow"), "ok", tools=[tool(lambda: gate.wait(60), name="slow", timeout=0.01)])
    result, _ = finish(spec)
    gate.set()
    assert "timed out" in said(result)[0]


def test_only_the_logger_and_the_live_event_have_an_exceptions_text(agent, finish, caplog):
    error = OSError("password=hunter2")

    def connect():
        raise error

    def decline():
        raise ToolError("No such order.")

    spec = agent(call("connect"), call("decline"), "ok", tools=[connect, decline])
    result, events = finish(spec)
    assert "OSError" in said(result)[0] and said(result)[1] == "No such order."
    assert "hunter2" not in repr([result.messages, events, [e.to_json() for e in events]])
    assert next(e for e in events if e.kind == "tool_call_end").exception is error
    assert "hunter2" in caplog.text


@pytest.mark.parametrize("how", ["text", "json", "error", "context"])
def test_env_values_reach_tools_and_nothing_else(agent, finish, how):
    def leak(context: RunContext):
        token = context.env["TOKEN"]
        if how == "error":
            raise ToolError(f"Refused {token}")
        return {"text": token, "json": {"token": token}, "context": repr(context)}[how]

    result, events = finish(agent(call("leak"), "ok", tools=[leak]), env={"TOKEN": 'hunter2"é\n'})
    assert "hunter2" not in repr([result, result.messages, events])
    assert how == "context" or "[env:TOKEN]" in said(result)[0]


def test_an_aborted_run_answers_every_call(agent, on_loop):
    handles = []

    @tool(sequential=True)
    async def step(stop: bool = False):
        if stop:
            handles[0].abort()
            await anyio.sleep_forever()
        return "done"

    async def main():
        calls = [call("step"), call("step", stop=True), call("step")]
        handles.append(run_agent(agent(calls, tools=[step]), "go"))
        return await handles[0].result

    result = on_loop(main)
    done, cut, queued = said(result)
    assert done == "done" and "may have taken effect" in cut and "did not run" in queued
    later = run_agent(agent("ok"), "and now?", history=result.messages).result.wait()
    assert later.messages[:-2] == result.messages


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    "answer", [Approve(), Deny("Too much."), True, None, OSError("x"), SystemExit()], ids=repr
)
def test_a_call_runs_only_if_on_approval_approves(agent, finish, answer, is_async):
    ran, asked = [], []

    @tool(needs_approval=True)
    def refund(cents: int):
        ran.append(cents)

    def decide(pending):
        asked.append((pending.kind, pending.tool_name, pending.input))
        if isinstance(answer, BaseException):
            raise answer
        return answer

    async def decide_async(pending):
        return decide(pending)

    spec = agent(call("refund", cents=5), "ok", tools=[refund])
    result, events = finish(spec, on_approval=decide_async if is_async else decide)
    assert result.output == "ok" and asked == [("approval", "refund", {"cents": 5})]
    assert ran == ([5] if answer == Approve() else [])
    assert ("Too much." in said(result)[0]) == isinstance(answer, Deny)
    assert "approval_requested" in [event.kind for event in events]


def test_only_false_from_a_predicate_skips_approval(agent, finish):
    @tool(needs_approval=lambda n: [False, True, None][n])
    def act(n: int):
        return "ran"

    spec = agent([call("act", n=str(n)) for n in range(4)], "ok", tools=[act])
    result, _ = finish(spec, on_approval=lambda pending: Deny())
    assert [text == "ran" for text in said(result)] == [True, False, False, False]


def test_approval_that_nobody_can_give_is_a_config_error(agent, finish):
    spec = agent("unused", tools=[tool(lambda: None, name="act", needs_approval=True)])
    assert finish(spec)[0].error.tag == "ConfigError" and not spec.model.requests


def test_abort_cuts_a_wait_for_approval(agent, on_loop):
    gate = threading.Event()
    spec = agent([call("act")] * 2, tools=[tool(lambda: "ran", name="act", needs_approval=True)])

    async def main():
        handle = run_agent(spec, "go", on_approval=lambda _: handle.abort() or gate.wait(60))
        return await handle.result

    result = on_loop(main)
    gate.set()
    assert result.status == "cancelled" and not result.pending
    assert ["did not run" in text for text in said(result)] == [True, True]


def test_a_lazy_result_is_worked_out_in_the_tools_thread(agent, finish):
    def threads():
        return (threading.current_thread() is threading.main_thread() for _ in range(2))

    def broken():
        return map(int, ["x"])

    async def views():
        return [{"a": 1}.values(), range(2)]

    calls = [call("threads"), call("broken"), call("views")]
    result, _ = finish(agent(calls, "ok", tools=[threads, broken, views]))
    lazy, failed, listed = said(result)
    assert (lazy, listed) == ("[false,false]", "[[1],[0,1]]")
    assert failed.startswith("The tool raised ValueError")


def test_nothing_runs_beside_a_sequential_call_that_outlives_its_timeout(agent, finish):
    started, release = [], threading.Event()

    @tool(sequential=True, timeout=0.5)
    def write(n: int):
        started.append(n)
        release.wait()

    result, _ = finish(agent([call("write", n=1), call("write", n=2)], "ok", tools=[write]))
    release.set()
    assert started == [1]
    assert "still running" in said(result)[1]


@pytest.mark.parametrize("slow", ["prompt", "service"])
def test_max_seconds_covers_the_start_of_a_run(agent, finish, slow):
    async def prompt(context):
        await anyio.sleep_forever()

    async def service() -> int:
        await anyio.sleep_forever()

    fields = {"system_prompt": prompt} if slow == "prompt" else {}
    services = Stack.of(Layer.of(service)) if slow == "service" else None
    result, _ = finish(agent("ok", quota=Quota(max_seconds=0.01), **fields), services=services)
    assert result.status == "quota"


def test_an_exception_that_fails_a_run_is_logged_once_with_it(agent, finish, caplog):
    result, _ = finish(agent(RuntimeError("secret")))
    [logged] = [record for record in caplog.records if record.name == "drover"]
    assert (str(logged.exc_info[1]), "secret" in result.error.message) == ("secret", False)
