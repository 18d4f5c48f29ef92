"""What type checkers infer for specs, runs and tools, and what they refuse. Checked, never run."""

from dataclasses import dataclass
from typing import Literal, assert_type

from drover import AgentSpec, RunHandle, RunResult, Service, run_agent, tool
from drover.testing import ScriptedModel


@dataclass
class Question:
    text: str


@dataclass
class Answer:
    score: int


@tool
def bare(n: int, question: Service[Question]) -> str:
    assert_type(question, Question)
    return question.text * n


@tool(idempotent=True, needs_approval=lambda n: n > 1)
async def flagged(n: int) -> int:
    return n


class Shop:
    @tool
    def price(self, item: str) -> int:
        return 1


plain = AgentSpec(id="a", model=ScriptedModel(["hi"]), tools=[bare, flagged, Shop().price, len])
typed = AgentSpec(id="a", model="m", input_type=Question, output_type=Answer)


def text_is_the_default() -> None:
    assert_type(plain, AgentSpec[str, str])
    assert_type(run_agent(plain, "hi").result.wait().output, str | None)


async def types_flow_through_to_the_output() -> None:
    handle = run_agent(typed, Question("?"))
    assert_type(handle, RunHandle[Answer])
    assert_type(await handle.result, RunResult[Answer])
    assert_type(handle.result.wait().output, Answer | None)
    assert_type(handle.result.wait().unwrap(), Answer)


def any_form_of_type_is_an_output() -> None:
    many = AgentSpec(id="a", model="m", output_type=list[Answer])
    either = AgentSpec(id="a", model="m", output_type=Answer | int)
    word = AgentSpec(id="a", model="m", output_type=Literal["yes", "no"])
    assert_type(run_agent(many, "").result.wait().unwrap(), list[Answer])
    assert_type(run_agent(either, "").result.wait().unwrap(), Answer | int)
    assert_type(run_agent(word, "").result.wait().unwrap(), Literal["yes", "no"])


def a_wrong_input_is_refused() -> None:
    run_agent(typed, "?")  # type: ignore[misc]  # pyright: ignore[reportArgumentType]
    run_agent(plain, 3)  # type: ignore[misc]  # pyright: ignore[reportArgumentType]


async def a_tool_keeps_its_signature() -> None:
    assert_type(bare(1, Question("?")), str)
    assert_type(await flagged(1), int)
    assert_type(Shop().price("tea"), int)
    await flagged("1")  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]


def events_narrow_by_kind() -> None:
    for event in run_agent(plain, "hi").events:
        if event.kind == "assistant_delta":
            assert_type(event.text, str)
