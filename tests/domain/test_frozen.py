"""`frozen` gives what the standard decorator does."""

import copy
import dataclasses

import pytest

from drover_effect.domain.frozen import frozen


@pytest.fixture(params=[frozen, dataclasses.dataclass(frozen=True, slots=True)])
def kinds(request):
    @request.param
    class Point:
        x: object
        secret: str = dataclasses.field(default="", repr=False)
        note: str = dataclasses.field(default="", compare=False)

    @request.param
    class Pixel(Point):
        pass

    return Point, Pixel


def test_values_are_compared_and_hashed_by_class_and_fields(kinds):
    point, pixel = kinds
    assert point(1) == point(1, note="other") == copy.deepcopy(point(1))
    assert len({point(1), point(1, note="other"), point(2), point(1, "s"), pixel(1)}) == 4


def test_a_repr_leaves_out_hidden_fields_and_survives_a_cycle(kinds):
    value = kinds[0]([], "hunter2")
    value.x.append(value)
    assert repr(value).endswith("Point(x=[...], note='')")


def test_a_value_cannot_be_changed(kinds):
    with pytest.raises(dataclasses.FrozenInstanceError):
        kinds[0](1).x = 2
