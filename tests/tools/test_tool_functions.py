"""The functions that people write all work as tools."""

import enum
import functools
import inspect
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field
from tool_runs import properties, shown, told

from drover import AgentSpec, ConfigError, RunContext, Service, Tool, run_agent, tool
from drover.testing import ScriptedModel


def double(n: int) -> int:
    return n * 2


async def double_async(n: int) -> int:
    return n * 2


def times(factor: int, n: int) -> int:
    return n * factor


def passing_through(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def injecting(function):
    wrapper = functools.wraps(function)(lambda n: function(2, n))
    wrapper.__signature__ = inspect.signature(double)
    return wrapper


@dataclass
class Doubler:
    factor: int = 2

    def __call__(self, n: int):
        return n * self.factor

    def method(self, n: int):
        return n * self.factor

    @tool
    async def decorated(self, n: int):
        return n * self.factor

    @passing_through
    @tool
    def wrapped(self, n: int):
        return n * self.factor

    @classmethod
    @tool
    def of_class(cls, n: int):
        return n * cls.factor

    @tool
    @staticmethod
    def static(n: int):
        return n * 2


class AsyncDoubler:
    async def __call__(self, n: int):
        return n * 2


KINDS = {
    "sync": double,
    "async": double_async,
    "method": Doubler().method,
    "decorated method": Doubler().decorated,
    "wrapped decorated method": Doubler().wrapped,
    "class method": Doubler.of_class,
    "static method": Doubler().static,
    "callable": Doubler(),
    "async callable": AsyncDoubler(),
    "partial by position": functools.partial(times, 2),
    "partial by name": functools.partial(times, factor=2),
    "partial of a tool": functools.partial(tool(times), 2),
    "sync wrapper of async": passing_through(double_async),
    "wrapper with a signature": injecting(times),
    "cached": functools.cache(double),
    "named lambda": tool(lambda n: n * 2, name="double"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_callable_is_a_tool(kind):
    assert list(properties(KINDS[kind])) == ["n"]
    assert told(KINDS[kind], {"n": 21}).content == "42"


def test_a_decorated_method_calls_its_own_instance():
    assert [told(Doubler(f).decorated, {"n": 1}).content for f in (3, 4)] == ["3", "4"]


def test_a_tool_is_still_a_function():
    @tool
    def greet(name: str):
        """Say hello."""
        return f"Hello {name}"

    assert (greet("Al"), greet.__name__, greet.__doc__) == ("Hello Al", "greet", "Say hello.")


def test_the_fields_of_a_callable_dataclass_are_not_its_description():
    assert shown(Doubler()).description == ""


class Color(enum.Enum):
    RED = "red"


@dataclass
class Point:
    x: int


class Tree(BaseModel):
    children: list["Tree"] = []


@pytest.mark.parametrize(
    ("annotation", "sent", "received"),
    [
        (Color, "red", Color.RED),
        (Point, {"x": 1}, Point(1)),
        (Tree, {"children": [{}]}, Tree(children=[Tree()])),
        (date, "2020-01-02", date(2020, 1, 2)),
        (tuple[int, str], [1, "a"], (1, "a")),
        (int | None, None, None),
        (Literal["a"], "a", "a"),
        (int, "3", 3),
    ],
)
def test_arguments_arrive_as_their_types(annotation, sent, received):
    def check(value: annotation):
        return value == received

    assert told(check, {"value": sent}).content == "true"


def test_defaults_and_fields_shape_the_schema_and_the_call():
    def search(
        query: Annotated[str, "What to find"],
        page: Annotated[int, Field(ge=1)] = 1,
        size: int = Field(10, description="Per page"),
        tags: list[str] = Field(default_factory=list),  # noqa: B008
        start: int = Field(0, alias="from"),
    ):
        return [query, page, size, tags, start]

    assert shown(search).parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["query"],
        "properties": {
            "query": {"type": "string", "description": "What to find"},
            "page": {"type": "integer", "minimum": 1, "default": 1},
            "size": {"type": "integer", "description": "Per page", "default": 10},
            "tags": {"type": "array", "items": {"type": "string"}},
            "from": {"type": "integer", "default": 0},
        },
    }
    assert told(search, {"query": "q", "from": 5}).content == '["q",1,10,[],5]'


def test_names_that_pydantic_reserves_are_ordinary_parameters():
    def odd(model_config: int, schema: int, json: int, _private: int, title: int, func: int):
        return model_config + schema + json + _private + title + func

    assert told(odd, dict.fromkeys(properties(odd), 1)).content == "6"


def test_every_kind_of_parameter_is_filled():
    def every(a: int, context: RunContext, b: int = 2, /, *rest, c: int, **more: int):
        return [a, context.agent_id, b, rest, c, more]

    assert told(every, {"a": 1, "c": 3, "d": "4"}).content == '[1,"a",2,[],3,{"d":4}]'
    assert told(every, {"a": 1, "c": 3, "d": "x"}).is_error


@pytest.mark.parametrize("name", ["account", "context"])
def test_a_model_cannot_replace_a_hidden_argument(name):
    def pay(account: str, context: RunContext, **more):
        raise AssertionError

    message = told(functools.partial(pay, account="mine"), {name: "theirs"})
    assert "did not run" in message.content


def test_the_context_describes_the_run_and_the_call(tmp_path):
    seen = []

    def look(anything: RunContext | None = None):
        seen.append(anything)

    assert properties(look) == {}
    message = told(look, run_id="r", meta={"user": 7}, cwd=tmp_path)
    assert (seen[0].run_id, seen[0].meta, seen[0].cwd) == ("r", {"user": 7}, tmp_path.resolve())
    assert seen[0].idempotency_key == message.call_id


def test_a_service_is_hidden_and_must_be_provided():
    def locate(point: Service[Point]):
        return point.x

    assert told(locate, services={Point: Point(7)}).content == "7"
    assert told(locate, {"point": {"x": 1}}, services={Point: Point(7)}).is_error
    with pytest.raises(ConfigError, match="Point"):
        told(locate)


def test_an_optional_service_is_hidden_too():
    def locate(point: Service[Point] | None = None):
        return point

    assert properties(locate) == {}
    assert told(locate).content == "null"
    assert told(locate, services={Point: Point(7)}).content == '{"x":7}'


DOCSTRINGS = {
    "google": "Wait.\n\nNot for long.\n\nArgs:\n    timeout: In minutes.\n",
    "numpy": "Wait.\n\nNot for long.\n\nParameters\n----------\ntimeout : int\n    In minutes.\n",
    "sphinx": "Wait.\n\nNot for long.\n\n:param timeout: In minutes.\n:type timeout: int\n",
}


@pytest.mark.parametrize("style", DOCSTRINGS)
@pytest.mark.parametrize("wrap", [tool, functools.partial, lambda f: passing_through(tool(f))])
def test_a_docstring_describes_the_tool_and_its_parameters(style, wrap):
    def wait(timeout: int): ...

    wait.__doc__ = DOCSTRINGS[style]
    definition = shown(wrap(wait))
    assert (definition.name, definition.description) == ("wait", "Wait.\n\nNot for long.")
    assert definition.parameters["properties"]["timeout"]["description"] == "In minutes."


@pytest.mark.parametrize(
    "wrap",
    [
        tool,
        passing_through,
        injecting,
        lambda inner: functools.partial(inner, 2),
        lambda inner: Tool.from_schema("times", "", {}, functools.partial(inner, 2)),
    ],
)
def test_wrapping_a_tool_keeps_its_flags(wrap):
    outer = wrap(tool(times, needs_approval=True, idempotent=True, sequential=True, timeout=5))
    made = tool(outer)
    assert (made.idempotent, made.sequential, made.timeout) == (True, True, 5)
    spec = AgentSpec(id="a", model=ScriptedModel([]), tools=[outer])
    assert "'times' needs approval" in run_agent(spec, "go").result.wait().error.message


SCHEMA = {"type": "object", "properties": {"a-b": {"type": "integer"}}, "required": ["a-b"]}


def test_a_tool_from_a_schema_gets_one_dict():
    def echo(context: RunContext, arguments):
        return [context.agent_id, arguments]

    made = Tool.from_schema("echo", "Echo.", SCHEMA, echo)
    assert shown(made).parameters == SCHEMA
    assert told(made, {"a-b": 1, "c": 2}).content == '["a",{"a-b":1,"c":2}]'
    for bad in ("{}", "[]", "{", '{"a-b": NaN}'):
        assert "did not run" in told(made, bad).content


def yields():
    yield


def opaque(thing: AsyncDoubler): ...


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: tool("name"), "callable"),
        (lambda: tool(lambda: 1), "name="),
        (lambda: tool(double, name="a b"), "name="),
        (lambda: tool(double, description=3), "description"),
        (lambda: tool(double, needs_approval="no"), "True or False"),
        (lambda: tool(double, timeout=0), "timeout"),
        (lambda: tool(yields), "generator"),
        (lambda: tool(opaque), r"Service\["),
        (lambda: tool(dict), "signature"),
        (lambda: shown(Doubler.decorated), "instance"),
        (lambda: Tool.from_schema("t", "", None, double), "object"),
        (lambda: Tool.from_schema("t", "", {"type": "string"}, double), "object"),
        (lambda: Tool.from_schema("t", "", {"required": True}, double), "required"),
        (lambda: Tool.from_schema("t", "", {"default": object()}, double), "plain JSON"),
        (lambda: Tool.from_schema("t", "", {}, lambda **named: 1), "one dict"),
        (lambda: Tool.from_schema("t", "", {}, times), "one dict"),
    ],
)
def test_a_malformed_tool_is_refused_with_the_remedy(make, reason):
    with pytest.raises(ConfigError, match=reason):
        make()
