"""Which schemas OpenAI's strict dialect can express, and how."""

import datetime
import enum
import uuid
from typing import Annotated, Any, Literal, NotRequired

import pytest
from pydantic import BaseModel, ConfigDict, Field, create_model
from typing_extensions import TypedDict

from drover.models.openai_dialect.strict_schemas import strict_schema


def holding(kind, default=...):
    return create_model("Answer", field=(kind, default))


def strict(model):
    return strict_schema(model.model_json_schema())


def field_of(kind, default=...):
    return strict(holding(kind, default))["properties"]["field"]


def nested(levels):
    kind = int
    for level in range(levels):
        kind = create_model(f"Level{level}", inner=(kind, ...))
    return kind


class Colour(enum.Enum):
    RED = "red"


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(BaseModel):
    kind: Literal["dog"]


class Tree(BaseModel):
    children: list["Tree"]


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")


class Patch(TypedDict):
    name: NotRequired[str | None]


def test_every_object_is_closed_and_every_field_required():
    schema = strict(holding(list[Cat], []))
    assert (schema["required"], schema["additionalProperties"]) == (["field"], False)
    cat = schema["$defs"]["Cat"]
    assert (cat["required"], cat["additionalProperties"]) == (["kind"], False)


def test_a_default_is_described_and_never_becomes_null():
    assert field_of(int, 3) == {"type": "integer", "title": "Field", "description": "(default: 3)"}
    assert field_of(int | None, None)["anyOf"] == [{"type": "integer"}, {"type": "null"}]


def test_a_reference_has_nothing_beside_it():
    assert field_of(Colour, Colour.RED)["anyOf"] == [{"$ref": "#/$defs/Colour"}]


def test_a_tagged_union_becomes_a_plain_one():
    field = field_of(Annotated[Cat | Dog, Field(discriminator="kind")])
    assert field.keys() == {"anyOf", "title"} and len(field["anyOf"]) == 2


@pytest.mark.parametrize(
    ("kind", "keyword", "kept"),
    [
        (datetime.date, "format", True),
        (Annotated[int, Field(ge=1)], "minimum", True),
        (Annotated[str, Field(pattern=r"^\d+$")], "pattern", True),
        (Annotated[str, Field(pattern="^A")], "pattern", False),
        (Annotated[str, Field(pattern=r"^\p{L}$")], "pattern", False),
        (Annotated[str, Field(min_length=2)], "minLength", False),
        (bytes, "format", False),
        (set[int], "uniqueItems", False),
    ],
)
def test_a_constraint_is_kept_or_else_described(kind, keyword, kept):
    field = field_of(kind)
    assert (keyword in field, keyword in field.get("description", "")) == (kept, not kept)


def test_a_field_may_be_named_like_a_keyword():
    schema = strict(create_model("Answer", default=(int, ...), allOf=(int, ...)))
    assert list(schema["properties"]) == ["default", "allOf"]


def test_recursion_and_ten_levels_are_within_the_dialect():
    assert strict(holding(Tree)) and strict(nested(10))


BEYOND = {
    "a free-form dict": holding(dict[str, int]),
    "any value": holding(Any),
    "a list of anything": holding(list),
    "a tuple": holding(tuple[int, str]),
    "extra fields": holding(Open),
    "a key whose absence means something": holding(Patch),
    "a computed default": holding(uuid.UUID, Field(default_factory=uuid.uuid4)),
    "a default that its type refuses": holding(int, None),
    "a quote in a literal": holding(Literal['5"', "6"]),
    "too deep": nested(11),
    "too many choices": holding(Literal[tuple(range(1001))]),
    "too long an enum": holding(Literal[tuple(f"{n:060}" for n in range(251))]),
}


@pytest.mark.parametrize("case", BEYOND)
def test_what_the_dialect_cannot_express_has_no_strict_schema(case):
    assert strict(BEYOND[case]) is None


@pytest.mark.parametrize("field", [True, {"$ref": "#/elsewhere"}, {"type": "array", "items": True}])
def test_an_odd_schema_has_no_strict_schema(field):
    assert strict_schema({"type": "object", "properties": {"a": field}, "required": ["a"]}) is None
