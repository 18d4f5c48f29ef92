"""Conversations, the options that storage allows, and what does and does not reach the file."""

import pytest
from fault_sweep import wrapped

from drover import (
    Approve,
    Completed,
    Deny,
    ModelError,
    ModelResponse,
    RunContext,
    SqliteStorage,
    ToolCall,
    ToolError,
    UserMessage,
    run_agent,
    tool,
)
from drover.testing import call


def test_a_conversation_carries_history_across_runs_and_resumes(agent, bank, start, resume):
    spec = agent("One.", call("pay", to="a"), "Two.", tools=[bank.tool(needs_approval=True)])
    first = start(spec, run_id="q", conversation_id="c", history=[UserMessage("Earlier.")])
    start(spec, "More.", conversation_id="c")
    second = resume(spec, Approve())
    assert second.messages[:4] == [*first.messages, UserMessage("More.")]
    assert (spec.model.requests[-1].messages, second.turns) == (second.messages[:-1], 2)
    assert len(start(agent("Hi."), run_id="s", conversation_id="other").messages) == 2
    again = start(spec, run_id="t", conversation_id="c", history=first.messages)
    assert again.error.tag == "ConfigError"


def test_a_paused_run_holds_its_conversation_until_cancelled(storage, agent, bank, start):
    start(agent(call("pay", to="a"), tools=[bank.tool(needs_approval=True)]), conversation_id="c")
    spec = agent("Done.")
    error = start(spec, run_id="s", conversation_id="c").error
    assert (error.tag, spec.model.requests) == ("ConversationBusyError", [])
    assert "'r'" in error.message
    storage.cancel_run("r")
    assert "did not run" in start(spec, run_id="s", conversation_id="c").messages[2].content


@pytest.mark.parametrize("ending", ["cancelled", "error"])
def test_a_run_that_ends_badly_leaves_no_unanswered_call(storage, agent, bank, start, ending):
    bank.then["a"] = "hang"
    calls = [call("pay", to="a"), call("pay", to="b")]
    reply = calls if ending == "cancelled" else ModelResponse(calls, "refusal")
    spec = agent(reply, ModelError("No."), tools=[bank.tool(sequential=True)])
    handle = run_agent(spec, "Go.", storage=storage, conversation_id="c")
    for event in handle.events:
        if event.kind == "tool_call_start":
            assert start(spec, conversation_id="c").error.tag == "ConversationBusyError"
            handle.abort()
    assert handle.result.wait().status == ending
    _, asked, a, b, _, _ = start(agent("Done."), conversation_id="c").messages
    assert [a.call_id, b.call_id] == [made.call_id for made in asked.calls]
    assert ("may have" in a.content, "did not run" in b.content) == (ending == "cancelled", True)


def test_options_that_cannot_work_fail_before_the_first_turn(storage, agent, bank, start):
    start(agent("Done."))
    spec = agent("Never.", tools=[bank.tool(needs_approval=True)])
    for said, options in [
        ("needs approval", {"storage": None}),
        ("conversation_id needs storage", {"storage": None, "conversation_id": "c"}),
        ("already stored, with status 'success'", {}),
        ("must be JSON", {"run_id": "s", "meta": {"x": object()}}),
    ]:
        error = start(spec, **options).error
        assert error.tag == "ConfigError" and said in error.message
    assert (spec.model.requests, len(storage.list_runs().runs)) == ([], 1)


def test_calls_get_ids_of_their_own_whatever_the_provider_sends(agent, bank, start):
    same = ToolCall("pay", '{"to": "a"}', "same", "same")
    start(agent([same, same], same, "Done.", tools=[bank.tool()]))
    assert len({*bank.keys} - {"same"}) == 3


def test_nul_survives_and_a_lone_surrogate_is_replaced(storage, agent, start, resume):
    text, stored = "a\0b\ud800", "a\0b\ufffd"

    @tool(needs_approval=True)
    def echo(said: str):
        return said + text

    calls = [ToolCall("echo", r'{"said": "a\u0000b\ud800"}')] * 2
    spec = agent(calls, text, tools=[echo], system_prompt=text)
    assert start(spec, text, meta={text: text}).pending[0].input == {"said": stored}
    result, run = resume(spec, Approve(), Deny(text)), storage.get_run("r")
    assert (run.input, run.output, run.meta) == (stored, stored, {stored: stored})
    assert run.messages == result.messages
    assert run.messages[2].content == stored * 2 and run.messages[3].content.endswith(stored)
    assert spec.model.requests[-1].system_prompt == stored


@pytest.mark.parametrize("storage", ["sqlite"], indirect=True)
def test_secrets_and_exception_text_never_reach_the_file(storage, agent, start, resume, tmp_path):
    def leak(how: str, context: RunContext):
        key = context.env["KEY"]
        if how == "return":
            return {"key": key}
        raise ToolError(key) if how == "refuse" else ValueError("hunter2 in an exception")

    calls = [call("leak", how=how) for how in ("return", "refuse", "raise")]
    again = [calls[2], call("ask", how="a"), call("ask", how="b")]
    tools = [leak, tool(leak, name="ask", needs_approval=True)]
    spec = agent(calls, again, OSError("hunter2 in the model"), tools=tools)
    env = {"KEY": "hunter2-the-key"}
    start(spec, env=env)
    deny = Deny(env["KEY"])
    result = resume(spec, Completed(env), deny, env=env, on_approval=lambda _: deny)
    assert result.error.tag == "ModelError"
    files = list(tmp_path.iterdir())
    data = b"".join(file.read_bytes() for file in files)
    assert b"ValueError" in data and b"hunter2" not in data
    assert not any(file.stat().st_mode & 0o077 for file in files)


def test_a_storage_that_cannot_open_fails_the_run(agent, tmp_path):
    spec = agent("Never.")
    with SqliteStorage(tmp_path / "missing" / "runs.db") as storage:
        result = run_agent(spec, "Go.", storage=storage).result.wait()
    assert (result.error.tag, spec.model.requests) == ("StorageError", [])


def test_a_turn_with_one_call_takes_two_commits(storage, agent, bank, start):
    writes = []

    async def write(proceed, records):
        writes.append(records)
        await proceed()

    spec = agent(*[call("pay", to="a")] * 4, "Done.", tools=[bank.tool()])
    assert start(spec, storage=wrapped(storage, write)).turns == 5
    assert len(writes) == 10
    assert "assistant_delta" not in [item.event.kind for item in storage.get_run("r").events]
