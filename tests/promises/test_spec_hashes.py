"""A type's hash is the same with every Python and pydantic, or an upgrade would block resumes."""

import collections
import dataclasses
import datetime
import enum
import ipaddress
import re
import uuid
from collections.abc import Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NotRequired

import pydantic
import pytest
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from drover import AgentSpec


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


class Box(BaseModel):
    kind: Literal["box"]
    size: Size = Size.SMALL


class Crate(BaseModel, extra="forbid"):
    kind: Literal["crate"]
    inside: "Crate | None" = None


class Label(TypedDict):
    name: str
    note: NotRequired[str]


class Place(NamedTuple):
    aisle: int
    shelf: str = "top"


@dataclasses.dataclass
class Defaults:
    tags: list[str] = dataclasses.field(default_factory=list)
    price: Decimal = Decimal("1.5")
    wait: datetime.timedelta = datetime.timedelta(1)
    seal: bytes = b"x"
    gates: frozenset[str] = frozenset("abc")
    folder: Path = Path("a")


FAMILIES = {
    "scalars": [int, float, str, bytes, bool, complex, Any],
    "classes": [Size, Box, Crate, Label, Place, Defaults],
    "times": [datetime.date, datetime.datetime, datetime.time, datetime.timedelta],
    "decimals": [Decimal, Annotated[Decimal, Field(gt=0, max_digits=5, decimal_places=2)]],
    "fractions": [Fraction, Fraction | None, Fraction | bool],
    "formats": [uuid.UUID, Path, ipaddress.IPv4Address, re.Pattern, pydantic.HttpUrl],
    "sequences": [list, list[int], set[str], tuple[int, str], tuple[int, ...], Sequence[Box]],
    "mappings": [dict, dict[Size, int], Mapping[int, str], collections.Counter[str]],
    "unions": [int | None, Box | Crate, Annotated[Box | Crate, Field(discriminator="kind")]],
    "literals": [Literal[1], Literal["a", "b"], Literal["a", 1, None]],
    "bounds": [
        Annotated[int | None, Field(ge=1, le=5, multiple_of=2)],
        Annotated[float, Field(gt=0)],
        Annotated[str, Field(min_length=1, pattern="a+")],
        Annotated[list[int], Field(max_length=3)],
    ],
}

# Stored runs hold these hashes, so they can never be brought up to date: mend `shape_of` instead.
HASHES = {
    "scalars": "67e4ae85675f4326",
    "classes": "19a69a336bafae41",
    "times": "96cb33e75d5197ac",
    "decimals": "d9624c7dbe40ec01",
    "fractions": "1d33115df443a3ad",
    "formats": "8ada69a574e2674b",
    "sequences": "32e1155086c54b7a",
    "mappings": "c503c06949711455",
    "unions": "12a6cca0448e18dd",
    "literals": "5bc0a07e6bd275a2",
    "bounds": "18f937ca6949439c",
}


def hash_of(types):
    def take(value):
        pass

    together = tuple[*types]
    take.__annotations__["value"] = together
    return AgentSpec(id="a", model="local:", input_type=together, tools=[take]).hash[:16]


@pytest.mark.parametrize("family", FAMILIES)
def test_these_types_hash_as_they_always_have(family):
    assert hash_of(FAMILIES[family]) == HASHES[family]
