"""What the engine promises of calls that a program makes, whichever executor runs it."""

import json
import subprocess
import sys
from typing import Annotated, Literal

import anyio
import pytest
from pydantic import AfterValidator, BaseModel

from drover import (
    AgentSpec,
    Approve,
    AskApproval,
    CodeLimits,
    ConfigError,
    MemoryStorage,
    Plugin,
    Rerun,
    SqliteStorage,
    code_mode,
    resume_agent,
    run_agent,
    static_registry,
    tool,
)
from drover.codemode import MontyExecutor
from drover.plugins import RepeatedCalls
from drover.testing import ScriptedModel, call


def coder(tools, *programs, limits=None, **options):
    model = ScriptedModel([*(call("run_code", code=code) for code in programs), "Done."])
    run_code = code_mode(tools, executor=MontyExecutor(), limits=limits)
    return AgentSpec(id="coder", model=model, tools=[run_code], **options)


def told(handle):
    result = handle.result.wait(60)
    assert result.status == "success", result.error
    return [message.content for message in result.messages if message.role == "tool"]


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    async def pay(who: str, cents: int = 1) -> int:
        paid.append(who)
        return len(paid)

    return pay


def test_calls_have_events_that_name_their_pass_and_are_no_messages(pay):
    handle = run_agent(coder([pay], "[await pay('a'), await pay(who='b')]"), "Go.")
    assert told(handle) == ["[1,2]"]
    outer, *inner = [event for event in handle.events if event.kind == "tool_call_start"]
    assert [(e.input, e.parent_call_id) for e in inner] == [
        ({"who": who}, outer.call_id) for who in "ab"
    ]


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
@pytest.mark.anyio
async def test_a_sequential_call_runs_alone_on_either_loop(anyio_backend):
    steps = []

    async def step(n: int) -> None:
        steps.append(n)
        await anyio.sleep(0.01)
        steps.append(n)

    tools = [step, tool(step, name="alone", sequential=True)]
    code = "import asyncio\nawait asyncio.gather(step(1), alone(2), step(3))"
    assert (await run_agent(coder(tools, code), "Go.").result).status == "success"
    assert steps == [1, 1, 2, 2, 3, 3]


def test_a_subagents_program_can_make_a_sequential_call(pay, paid):
    agents = static_registry({"coder": coder([tool(pay, sequential=True)], "await pay('a')")})
    model = ScriptedModel([call("task", agent_type="coder", prompt="Go."), "Done."])
    lead = AgentSpec(id="lead", model=model, subagents=["coder"])
    told(run_agent(lead, "Go.", agent_registry=agents))
    assert paid == ["a"]


def test_a_mended_program_repeats_no_effect(pay, paid):
    broken = "for who in 'aab':\n    await pay(who)\n1 / 0"
    mended = "[await pay(who, cents=1) for who in 'aabc']"
    spec = coder([pay], broken, "'a look around'", mended, "await pay('a')")
    failed, _, second, third = told(run_agent(spec, "Go.", storage=MemoryStorage()))
    assert failed.startswith("Line 3: ZeroDivisionError") and '- pay {"who":"b"}' in failed
    assert second.startswith("[1,2,3,4]\nThese calls did not run again.")
    assert (third, paid) == ("5", list("aabca"))


@pytest.mark.parametrize("slip", ["pay('a')", "x = pay('a')\nawait pay('b')\nprint(x)"])
def test_a_forgotten_await_repeats_no_effect(pay, paid, slip):
    told(run_agent(coder([pay], slip, "await pay('a')"), "Go."))
    assert paid.count("a") == 1


def test_a_direct_call_repeats_no_effect_of_a_failed_program(pay, paid):
    program, direct = call("run_code", code="await pay('a')"), call("pay", who="a", cents=1)
    broken = call("run_code", code="await pay('a')\n1 / 0")
    model = ScriptedModel([broken, [direct, call("pay", who="b")], program, direct, "Done."])
    spec = AgentSpec(id="c", model=model, tools=[pay, code_mode([pay], executor=MontyExecutor())])
    _, refused, *_, last = told(run_agent(spec, "Go."))
    assert refused.startswith("This call did not run") and refused.endswith("Its result: 1")
    assert (last, paid) == ("3", list("aba"))


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("await pay(f'Dear {name()}')", "lacks its `await`"),
        ("async def who():\n    return 'a'\nawait pay(who())", "lacks its `await`"),
        ("async def main():\n    await pay('a')\nmain()", "lacks its `await`"),
        ("import asyncio\nasyncio.gather(name())", "lacks its `await`"),
        ("await pay(map(str, [1]))", "put list() around it"),
        ("{'a': 1}.keys()", "put list() around it"),
    ],
)
def test_what_is_not_yet_a_value_never_passes_for_text(pay, paid, code, problem):
    name = tool(lambda: "a", name="name", idempotent=True)
    assert problem in told(run_agent(coder([pay, name], code), "Go."))[0]
    assert paid == []


def test_no_output_crowds_out_the_calls_that_took_effect(pay):
    code = "await pay('a')\nprint('x' * 10**6)\nraise ValueError('y' * 10**6)"
    [error] = told(run_agent(coder([pay], code, limits=CodeLimits(output_chars=100_000)), "Go."))
    assert error.endswith('- pay {"who":"a"}')
    with pytest.raises(ConfigError, match="at most 100,000"):
        CodeLimits(output_chars=100_001)


def test_mending_a_program_validates_each_call_a_few_times_only():
    checked = []

    async def mail(to: Annotated[int, AfterValidator(lambda n: checked.append(n) or n)]) -> None:
        pass

    programs = [f"for n in range(40):\n    await mail(n + {start})\n1 / 0" for start in (0, 40)]
    told(run_agent(coder([mail], *programs), "Go."))
    assert len(checked) <= 4 * 40


def test_a_call_in_doubt_is_reported_though_caught_and_never_repeated(paid):
    @tool(timeout=0.01)
    async def pay() -> None:
        paid.append("a")
        await anyio.sleep_forever()

    code = "try:\n    await pay()\nexcept RuntimeError:\n    pass"
    spec = coder([pay], code, "await pay()")
    first, second = told(run_agent(spec, "Go.", storage=MemoryStorage()))
    assert "may have taken effect" in first and "did not run" in second
    assert paid == ["a"]


def test_a_plugin_that_asks_for_approval_refuses_the_call(pay, paid):
    class Careful(Plugin):
        async def check_call(self, call):
            return AskApproval() if call.input.get("who") == "b" else None

    spec = coder([pay], "await pay('a')\nawait pay('b')", plugins=[RepeatedCalls(), Careful()])
    [error] = told(run_agent(spec, "Go.", storage=MemoryStorage(), on_approval=lambda _: Approve()))
    assert error.startswith("Line 2") and "needs approval" in error
    assert paid == ["a"]


def test_a_tool_that_needs_approval_cannot_be_chosen(pay):
    class Bank(Plugin):
        tools = (tool(pay, needs_approval=True),)

    with pytest.raises(ConfigError, match="needs approval"):
        coder(Bank.tools)
    for name, problem in ("pay", "needs approval"), ("nope", "names 'nope'"):
        handle = run_agent(coder([name], plugins=[Bank()]), "Go.", storage=MemoryStorage())
        assert problem in handle.result.wait().error.message


def test_a_named_tool_is_left_to_programs_even_with_an_awkward_name(pay):
    class Bank(Plugin):
        tools = (tool(pay, name="bank-pay"), tool(pay, name="max"))

    spec = coder(["bank-pay", "max"], "[await bank_pay('a'), await max('b')]", plugins=[Bank()])
    assert told(run_agent(spec, "Go.")) == ["[1,2]"]
    assert [each.name for each in spec.model.requests[0].tools] == ["run_code"]


def test_a_program_gets_a_large_result_whole_but_no_secret():
    def read(times: int) -> str:
        return "hunter2hunter2" + "x" * times

    code = "text = await read(10**6)\n[text[:9], len(text)]"
    spec = coder([read], code, "await read(5 * 10**6)")
    whole, too_big = told(run_agent(spec, "Go.", env={"KEY": "hunter2hunter2"}))
    assert json.loads(whole) == ["[env:KEY]", 10**6 + 9]
    assert "The call ran, but its result has over" in too_big


def test_a_value_that_only_grows_when_written_is_refused(pay):
    code = "x = ['a' * 1000]\nfor _ in range(60):\n    x = [x, x]\nx"
    assert "too large" in told(run_agent(coder([pay], code), "Go."))[0]


def test_the_deadline_cuts_a_call_that_hangs():
    async def hang() -> None:
        await anyio.sleep_forever()

    handle = run_agent(coder([hang], "await hang()", limits=CodeLimits(seconds=0.3)), "Go.")
    assert "stopped after 0.3 s" in told(handle)[0]
    kinds = [event.kind for event in handle.events]
    assert kinds.count("tool_call_start") == kinds.count("tool_call_end")


def test_a_pause_stops_the_program_at_its_next_call(paid):
    handles = []

    async def pay(who: str) -> None:
        paid.append(who)
        while not handles:
            await anyio.sleep(0.001)
        handles[0].pause()

    code, storage = "await pay('a')\nawait pay('b')", MemoryStorage()
    spec = coder([pay], code, code)
    handles.append(run_agent(spec, "Go.", storage=storage))
    result = handles[0].result.wait()
    assert (result.status, result.pending, paid) == ("paused", [], ["a"])
    assert "was paused" in told(resume_agent(spec, result.run_id, storage=storage))[0]
    assert paid == ["a", "b"]


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_an_abort_leaves_no_call_open_in_the_store(anyio_backend):
    class Wrapping(Plugin):
        async def around_tool(self, call, proceed):
            return await proceed()

    async def hang() -> None:
        handle.abort()
        await anyio.sleep_forever()

    storage = MemoryStorage()
    handle = run_agent(coder([hang], "await hang()", plugins=[Wrapping()]), "Go.", storage=storage)
    assert (await handle.result).status == "cancelled"
    events = [stored.event for stored in (await storage.aio.get_run(handle.run_id)).events]
    ends = [event for event in events if event.kind == "tool_call_end"]
    assert [end.tool_name for end in ends] == ["hang", "run_code"]
    assert all("may have taken effect" in end.output for end in ends)


KILLED = """
import os, signal, sys
from drover import *
from drover.codemode import MontyExecutor
from drover.testing import ScriptedModel, call

async def pay(who: str, cents: int = 1) -> int:
    return 7 if who == "a" else os.kill(os.getpid(), signal.SIGKILL)

model = ScriptedModel([call("run_code", code=sys.argv[2])])
spec = AgentSpec(id="coder", model=model, tools=[code_mode([pay], executor=MontyExecutor())])
run_agent(spec, "Go.", run_id="r", storage=SqliteStorage(sys.argv[1])).result.wait()
"""


def test_a_killed_pass_waits_for_a_decision_and_a_rerun_repeats_nothing(tmp_path, pay, paid):
    code = "print(await pay('a'))\nawait pay('b')"
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path / "db", code]).returncode == -9
    with SqliteStorage(tmp_path / "db") as storage:
        spec = coder([pay])
        [pending] = resume_agent(spec, "r", storage=storage).result.wait().pending
        assert (pending.kind, pending.tool_name) == ("unknown_outcome", "run_code")
        events = [stored.event for stored in storage.get_run("r").events]
        ends = [e for e in events if e.kind == "tool_call_end"]
        assert [(e.parent_call_id, e.is_error) for e in ends] == [
            (pending.call_id, False),
            (pending.call_id, True),
        ]
        handle = resume_agent(spec, "r", storage=storage, decisions={pending.call_id: Rerun()})
        assert told(handle)[0].startswith("7\nLine 2: RuntimeError: pay: This call did not run")
    assert paid == []


def test_the_chosen_tools_are_in_the_hash(pay):
    choices = [pay], [tool(pay, idempotent=True)], [pay, "other"]
    assert len({coder(tools).hash for tools in choices}) == 3


class Part(BaseModel):
    state: Literal["new", "used"]
    parts: list["Part"] = []


def test_the_model_sees_typed_signatures():
    def find(name: str, depth: int | None = None) -> list[Part]:
        """Find parts."""

    spec = coder([find])
    told(run_agent(spec, "Go."))
    assert (
        spec.model.requests[0]
        .tools[0]
        .description.endswith(
            "class Part(TypedDict):\n"
            "    state: Literal['new', 'used']\n"
            "    parts: NotRequired[list[Part]]\n\n"
            "async def find(name: str, depth: int | None = None) -> list[Part]:\n"
            '    """Find parts."""'
        )
    )
