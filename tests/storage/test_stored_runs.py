"""What an application does with stored runs, blocking and async."""

import dataclasses
import json
import threading

import anyio
import pytest
from stored_agents import answer, crash, gated, stepper

from drover import (
    Approve,
    ConfigError,
    ConversationBusyError,
    ModelError,
    NotFoundError,
    Storage,
    Thinking,
    resume_agent,
    run_agent,
)
from drover.testing import call

CRASH = "answer(SqliteStorage(path), stepper(3, crash), run_id='r', conversation_id='c')"
HANG = "print(answer(SqliteStorage(path), stepper(1, hang), run_id='r').status)"


@pytest.fixture(params=["blocking", "asyncio", "trio"])
def api(request, storage):
    """The storage's methods in one of their forms."""

    class Awaited:
        def __getattr__(self, name):
            method = getattr(storage.aio, name)
            return lambda *a, **k: anyio.run(lambda: method(*a, **k), backend=request.param)

    return storage if request.param == "blocking" else Awaited()


def ids(page):
    return "".join(run.run_id for run in page.runs)


def with_read(storage, read):
    """The same storage, with `read(real_read, *arguments)` for its store's `read`."""
    real = storage.ports.store

    class Store:
        def __getattr__(self, name):
            return (lambda *a: read(real.read, *a)) if name == "read" else getattr(real, name)

    return Storage(dataclasses.replace(storage.ports, store=Store()))


def test_runs_are_listed_newest_first_by_status_and_in_pages(api, storage):
    for name in "abcde":
        answer(storage, gated() if name in "be" else None, run_id=name, conversation_id=name)
    assert ids(api.list_runs()) == ids(api.list_runs(iter(["paused", "success"]))) == "edcba"
    assert ids(api.list_runs("paused")) == "eb"
    assert ids(api.list_runs(conversation_id="c")) == "c"
    assert ids(api.list_runs("error")) == ids(api.list_runs([])) == ""
    assert api.list_runs("success", limit=3).cursor is None
    first = api.list_runs("success", limit=2)
    answer(storage, run_id="f")
    api.delete_conversation("c")
    last = api.list_runs("success", limit=2, cursor=first.cursor)
    assert (ids(first), ids(last), last.cursor) == ("dc", "a", None)


def test_a_stored_run_matches_its_result_and_its_live_events(api, storage, agent):
    replies = [Thinking("hm"), "Looking.", call("step", n=1), call("nope")], "no", {"n": 1}
    retry = ModelError("busy", retryable=True, retry_after=0)
    spec = agent(retry, *replies, tools=stepper().tools, output_type=dict[str, int])
    handle = run_agent(spec, "a\0b", storage=storage, meta={"who": "me"})
    live = [event for event in handle.events if not event.kind.endswith("_delta")]
    result = handle.result.wait()
    run = api.get_run(result.run_id)
    assert [stored.event for stored in run.events] == live
    assert (run.input, run.meta, run.output) == ("a\0b", {"who": "me"}, {"n": 1})
    for name in ("status", "final_text", "error", "pending", "turns", "usage", "messages"):
        assert getattr(run, name) == getattr(result, name)


def test_a_paused_run_holds_its_conversation_until_it_is_cancelled(api, storage):
    paused = answer(storage, gated(), run_id="r", conversation_id="c")
    api.pause_run("r")
    assert api.get_run("r").pending == paused.pending != []
    assert answer(storage, conversation_id="c").error.tag == "ConversationBusyError"
    with pytest.raises(ConversationBusyError, match="cancel"):
        api.delete_conversation("c")
    cancelled = api.cancel_run("r")
    assert cancelled.status == "cancelled" and api.cancel_run("r") == cancelled
    roles = [message.role for message in answer(storage, conversation_id="c").messages]
    assert roles == ["user", "assistant", "tool", "user", "assistant"]


def test_a_conversation_is_exported_as_json_and_deleted_for_good(api, storage):
    for name in "ab":
        answer(storage, input=name, run_id=name, conversation_id="c")
    export = json.loads(json.dumps(api.export_conversation("c")))
    assert (export["format"], export["conversation_id"]) == (1, "c")
    assert [r["input"] for r in export["records"] if r["kind"] == "run_started"] == ["a", "b"]
    assert (api.delete_conversation("c"), api.delete_conversation("c")) == (True, False)
    assert len(answer(storage, run_id="a", conversation_id="c").messages) == 2


def test_what_is_not_there_is_not_found(api, storage):
    def follow(run_id):
        return list(storage.follow(run_id))

    for name in ("none", "", None, 3, "a\0", "\ud800", "x" * 1000):
        for use in (api.get_run, api.cancel_run, api.pause_run, api.export_conversation, follow):
            with pytest.raises(NotFoundError):
                use(name)
        assert api.delete_conversation(name) is False


def test_bad_arguments_are_config_errors(api, storage):
    for name, values in {
        "status": ["done", ["paused", "nope"], 5, [["paused"]]],
        "limit": [0, 1001, "5", 1.5, None],
        "cursor": [-1, "5", 1 << 63],
        "conversation_id": ["", 5],
    }.items():
        for value in values:
            with pytest.raises(ConfigError, match=name):
                api.list_runs(**{name: value})
    with pytest.raises(ConfigError, match="cursor"):
        storage.follow("r", after="5")


def test_following_from_any_cursor_has_no_gap_or_repeat(storage):
    answer(storage, conversation_id="c")
    answer(storage, stepper(2), run_id="r", conversation_id="c")
    answer(storage, conversation_id="c")
    events = storage.get_run("r").events
    assert list(storage.follow("r")) == events
    for n, stored in enumerate(events, 1):
        assert list(storage.follow("r", stored.cursor)) == events[n:]


def test_following_keeps_up_with_a_live_run(storage, on_loop):
    async def main():
        steps = [anyio.Event() for _ in range(3)]
        handle = run_agent(stepper(3, lambda n: steps[n].wait()), "go", storage=storage, run_id="r")
        await anext(aiter(handle.events))
        seen = []
        async for stored in storage.follow("r"):
            seen.append(stored)
            if stored.event.kind == "tool_call_start":
                steps[stored.event.input["n"]].set()
        assert (await handle.result).status == seen[-1].event.status == "success"
        assert seen == (await storage.aio.get_run("r")).events

    on_loop(main)


def test_a_follower_that_fell_behind_stops_before_the_next_run(storage):
    go_on = threading.Event()
    spec = stepper(1, lambda _: anyio.to_thread.run_sync(go_on.wait))
    handle = run_agent(spec, "go", storage=storage, run_id="r", conversation_id="c")
    following = storage.follow("r")
    seen = [next(following)]
    go_on.set()
    handle.result.wait()
    answer(storage, conversation_id="c")
    assert [*seen, *following] == storage.get_run("r").events


@pytest.mark.parametrize("cancelled_read", [1, 2])
def test_a_follower_that_is_cancelled_can_go_on_with_no_gap(cancelled_read, storage):
    answer(storage, stepper(2), run_id="r")

    async def main():
        reads = []

        async def read(real, conversation_id, after, limit):
            reads.append(after)
            if len(reads) == cancelled_read:
                scope.cancel()
                await anyio.sleep_forever()
            return await real(conversation_id, after, 1)

        following = with_read(storage, read).follow("r")
        with anyio.CancelScope() as scope:
            await anext(following)
        return [stored async for stored in following]

    assert anyio.run(main) == storage.get_run("r").events


def test_a_run_deleted_while_it_is_read_is_not_found_rather_than_damaged(storage):
    async def read(real, *arguments):
        await storage.aio.delete_conversation("c")
        return await real(*arguments)

    answer(storage, run_id="r", conversation_id="c")
    with pytest.raises(NotFoundError):
        with_read(storage, read).get_run("r")


def test_following_another_process_goes_across_its_crash_and_a_resume(sqlite, spawn):
    child = spawn("""
        async def obey(n):
            print("in the tool")
            sys.stdin.readline()
        answer(SqliteStorage(path), stepper(3, obey), run_id="r")
    """)
    child.stdout.readline()
    seen = []
    for stored in sqlite.follow("r"):
        seen.append(stored)
        if stored.event.kind == "tool_call_start":
            child.kill() if stored.event.input["n"] else print(file=child.stdin, flush=True)
    assert seen[-1].event.status == "paused"
    assert resume_agent(stepper(3), "r", storage=sqlite).result.wait().status == "success"
    seen += sqlite.follow("r", seen[-1].cursor)
    assert seen == sqlite.get_run("r").events


def test_a_crashed_run_is_listed_as_paused_and_can_be_cancelled(sqlite, spawn):
    spawn(CRASH).wait()
    assert (ids(sqlite.list_runs("paused")), ids(sqlite.list_runs("running"))) == ("r", "")
    sqlite.pause_run("r")
    before = sqlite.get_run("r").events
    assert sqlite.cancel_run("r").status == "cancelled"
    assert sqlite.get_run("r").events[: len(before)] == before
    assert answer(sqlite, stepper(1, crash), conversation_id="c").status == "success"


def test_a_run_is_cancelled_from_another_process(sqlite, spawn):
    child = spawn(HANG)
    child.stdout.readline()
    assert ids(sqlite.list_runs("running")) == "r"
    sqlite.cancel_run("r")
    assert child.communicate() == ("cancelled\n", "")
    assert sqlite.get_run("r").error.tag == "CancelledError"


def test_a_run_is_paused_from_another_process(sqlite, spawn):
    inside = threading.Event()

    async def dawdle(n):
        inside.set()
        await anyio.sleep(0.05)

    handle = run_agent(stepper(2000, dawdle), "go", storage=sqlite, run_id="r")
    assert inside.wait(30)
    assert spawn("SqliteStorage(path).pause_run('r')").communicate() == ("", "")
    assert handle.result.wait().status == "paused"
    assert resume_agent(stepper(), "r", storage=sqlite).result.wait().status == "success"


def test_a_run_can_be_followed_straight_after_it_is_started_or_resumed(storage):
    spec = gated()
    first = run_agent(spec, "go", storage=storage)
    seen = list(storage.follow(first.run_id))
    decisions = {first.result.wait().pending[0].call_id: Approve()}
    resume_agent(spec, first.run_id, storage=storage, decisions=decisions, decided_by="ops")
    rest = list(storage.follow(first.run_id, after=seen[-1].cursor))
    assert [seen[-1].event.status, rest[-1].event.status] == ["paused", "success"]
    assert [ruling.by for ruling in storage.get_run(first.run_id).decisions] == ["ops"]


@pytest.mark.parametrize("wait", [lambda s: list(s.follow("r")), lambda s: s.cancel_run("r")])
def test_a_blocking_wait_that_would_freeze_the_run_raises_at_once(storage, wait):
    async def main():
        spec = stepper(1, lambda n: anyio.sleep_forever())
        handle = run_agent(spec, "go", run_id="r", storage=storage)
        await anext(aiter(handle.events))
        with pytest.raises(RuntimeError, match=r"storage\.aio"):
            wait(storage)
        assert (await storage.aio.cancel_run("r")).status == "cancelled"

    anyio.run(main)


def test_a_paused_run_is_deleted_only_when_that_is_asked_for(api, storage):
    answer(storage, gated(), conversation_id="c")
    with pytest.raises(ConversationBusyError):
        api.delete_conversation("c")
    assert api.delete_conversation("c", even_if_paused=True)
    assert api.list_runs().runs == []
