"""Postponed annotations mean what they would mean if they were not postponed."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pytest
from pydantic import BaseModel
from tool_runs import properties, told

from drover import AgentSpec, ConfigError, Tool, run_agent, tool
from drover.testing import ScriptedModel

if TYPE_CHECKING:
    from sqlite3 import Connection

    from drover import RunContext, Service


class Order(BaseModel):
    item: Item


@tool
def names_a_later_type(item: Item):
    return item.n


@tool
def holds_a_later_type(order: Order):
    return order.item.n


class Item(BaseModel):
    n: int


def test_a_type_may_be_defined_after_its_tool():
    assert told(names_a_later_type, {"item": {"n": 1}}).content == "1"
    assert told(holds_a_later_type, {"order": {"item": {"n": 1}}}).content == "1"


def test_local_types_are_found_and_hide_those_of_the_module():
    def make():
        @dataclass
        class Inner:
            text: str

        @dataclass
        class Item:
            inner: Inner

        @tool
        def read(item: Item):
            return item.inner.text

        return read

    assert told(make(), {"item": {"inner": {"text": "hi"}}}).content == "hi"


def test_an_output_type_may_name_other_local_types():
    @dataclass
    class Inner:
        n: int

    @dataclass
    class Outer:
        inner: Inner

    spec = AgentSpec(id="a", model=ScriptedModel([Outer(Inner(1))]), output_type=Outer)
    assert run_agent(spec, "go").result.wait().output == Outer(Inner(1))


class Shop:
    class Basket(BaseModel):
        n: int

    @tool
    def buy(self, basket: Basket):
        return basket.n


def test_a_method_may_name_a_type_in_its_class():
    assert told(Shop().buy, {"basket": {"n": 2}}).content == "2"


def test_what_the_model_does_not_fill_may_be_imported_for_type_checking_only():
    def query(db: Connection, context: RunContext, item: Service[Item]) -> Connection:
        return [db, context.agent_id, item.n]

    def raw(arguments: Connection, context: RunContext):
        return [arguments, context.agent_id]

    bound = functools.partial(query, "db")
    assert told(bound, services={Item: Item(n=1)}).content == '["db","a",1]'
    assert told(Tool.from_schema("raw", "", {}, raw)).content == '[{},"a"]'


def test_a_type_that_is_needed_and_missing_is_named():
    def filled(db: Connection): ...

    def served(arguments, db: Service[Connection]): ...

    for made in (filled, Tool.from_schema("served", "", {}, served)):
        with pytest.raises(ConfigError, match="'Connection' is not defined"):
            properties(made)
