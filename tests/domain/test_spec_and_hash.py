"""What a spec refuses, and what its hash depends on."""

import os
import subprocess
import sys
from typing import Literal

import pytest
from pydantic import Field, create_model

from drover import AgentSpec, ConfigError, Quota, Tool, tool


def first(a: int): ...


def second(b: str): ...


class Opaque: ...


def spec(**fields):
    return AgentSpec(**{"id": "a", "model": "openai-chat:m"} | fields)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("id", ""),
        ("id", "a\0"),
        ("model", ""),
        ("model", None),
        ("system_prompt", None),
        ("description", 1),
        ("output_retries", -1),
        ("output_retries", True),
        ("tools", first),
        ("tools", ["first"]),
        ("tools", [first, first]),
        ("quota", 5),
        ("input_type", Opaque),
        ("output_type", Opaque),
        ("output_type", "Undefined"),
        ("output_type", {"type": "object"}),
        ("output_type", [int]),
        ("output_type", 3),
    ],
)
def test_a_malformed_spec_raises_at_once_and_names_the_field(field, value):
    with pytest.raises(ConfigError, match=field.removesuffix("s")):
        spec(**{field: value})


def test_a_spec_does_not_change_with_the_list_that_it_was_given():
    tools = [first]
    made = spec(tools=tools)
    tools.append(second)
    assert list(made.tools) == [first]
    with pytest.raises(AttributeError):
        made.id = "b"


def output(name="Out", /, **fields):
    return {"output_type": create_model(name, **fields)}


def schema(**keywords):
    return {"tools": [Tool.from_schema("t", "", keywords, lambda arguments: None)]}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"tools": [first, second]}, {"tools": [second, first]}),
        ({"tools": [first]}, {"tools": [tool(first, description="Other words.")]}),
        ({}, {"quota": Quota(max_turns=1), "description": "Other words."}),
        (output(a=int, b=str), output("Renamed", b=str, a=int)),
        (output(a=int), output(a=(int, Field(title="A", description="Words.")))),
        (output(a=create_model("X", n=int)), output(a=create_model("Y", n=int))),
        (output(a=Literal["x", "y"]), output(a=Literal["y", "x"])),
        (output(a=int | None), output(a=None | int)),
        (schema(required=["a", "b"]), schema(required=["b", "a"], title="T")),
    ],
)
def test_order_and_wording_do_not_change_the_hash(one, other):
    assert spec(**one).hash == spec(**other).hash


def test_all_that_shapes_behaviour_changes_the_hash():
    variants = [
        {},
        {"id": "b"},
        {"model": "openai-chat:other"},
        {"system_prompt": "Be brief.\ud800"},
        {"system_prompt": lambda context: ""},
        {"input_type": int},
        {"output_type": int},
        {"tools": [first]},
        {"tools": [tool(first, name="other")]},
        {"tools": [tool(second, name="first")]},
        {"tools": [tool(first, idempotent=True)]},
        {"tools": [tool(first, sequential=True)]},
        {"tools": [tool(first, needs_approval=True)]},
        {"tools": [tool(first, needs_approval=lambda a: True)]},
        output(),
        *(output(**{name: kind}) for name in ("title", "description") for kind in (int, str)),
        *(output(a=(dict, {"title": word})) for word in "xy"),
        *(output(a=create_model("X", n=kind)) for kind in (int, str)),
        *(output(a=(int, Field(le=limit))) for limit in (1, 2)),
        output(a=tuple[int, str]),
        output(a=tuple[str, int]),
    ]
    assert len({spec(**fields).hash for fields in variants}) == len(variants)


PROGRAM = """
from typing import Literal
from pydantic import BaseModel
from drover import AgentSpec

class Filter(BaseModel):
    tags: set[str] = set("abcdef")

def find(
    kind: Literal[tuple(set("abcdef"))],
    tags: frozenset[str] | None = frozenset("abcdef"),
    filter: Filter = Filter(),
    marker=object(),
): ...

print(AgentSpec(id="a", model="m:m", tools=[find], output_type=Filter).hash)
"""


def test_the_hash_is_the_same_in_every_process():
    def hash_with(seed):
        env = os.environ | {"PYTHONHASHSEED": seed}
        return subprocess.check_output([sys.executable, "-c", PROGRAM], env=env)

    assert hash_with("1") == hash_with("2")
