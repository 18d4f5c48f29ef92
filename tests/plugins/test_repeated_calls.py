"""The detector of a model that goes round in circles."""

import itertools

import pytest

from drover import Approve, ConfigError, MemoryStorage, ToolCall, resume_agent, run_agent, tool
from drover.plugins import RepeatedCalls
from drover.testing import call

A, B = call("look", q="a"), call("look", q="b")


def denied(result):
    told = [message.content for message in result.messages if message.role == "tool"]
    return "".join("x" if "again and again" in text else "." for text in told)


def look(q: str):
    return "nothing"


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        ([A] * 6 + [B, A], "...xxx.."),
        ([A, A, A, ToolCall("look", '{ "q" : "a" }')], "...x"),
        ([A, B] * 4, "......xx"),
        ([[A, B]] * 4, "......xx"),
        ([reply for n in range(5) for reply in (A, call("look", q=str(n)))], "." * 10),
    ],
)
def test_only_a_call_with_nothing_new_since_is_denied(agent, replies, expected):
    spec = agent(*replies, "done", tools=[look], plugins=[RepeatedCalls()])
    assert denied(run_agent(spec, "go").result.wait()) == expected


def test_polling_goes_on_while_results_change_or_the_tool_is_ignored(agent):
    progress = itertools.count()
    changing = tool(lambda q: next(progress), name="look")
    for used, plugin in [(changing, RepeatedCalls()), (look, RepeatedCalls(ignore=["look"]))]:
        spec = agent(*[A] * 6, "done", tools=[used], plugins=[plugin])
        assert denied(run_agent(spec, "go").result.wait()) == "......"


def test_the_count_survives_resumes_and_starts_again_with_new_input(agent):
    spec = agent(A, A, A, "done", A, "done", tools=[tool(look, needs_approval=True)])
    storage = MemoryStorage()
    result = run_agent(spec, "go", storage=storage, plugins=[RepeatedCalls(2)]).result.wait()
    while result.pending:
        options = {"decisions": {result.pending[0].call_id: Approve()}, "storage": storage}
        plugins = [RepeatedCalls(2)]
        result = resume_agent(spec, result.run_id, plugins=plugins, **options).result.wait()
    options = {"history": result.messages, "on_approval": lambda _: Approve()}
    assert denied(run_agent(spec, "go", plugins=plugins, **options).result.wait()) == "..x."


@pytest.mark.parametrize("options", [{"limit": 1}, {"limit": "3"}, {"ignore": "look"}])
def test_bad_options_are_refused(options):
    with pytest.raises(ConfigError):
        RepeatedCalls(**options)
