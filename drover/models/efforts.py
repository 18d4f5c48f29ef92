"""Mapping `reasoning_effort` onto the levels that a model has."""

from collections.abc import Sequence
from typing import get_args

from drover_effect import Effort

EFFORTS: tuple[str, ...] = get_args(Effort)


def nearest_effort(wanted: str, levels: Sequence[str]) -> str:
    """Of two that are as near, the higher. A little thinking never becomes none, if it need not."""
    rank = EFFORTS.index
    return min(levels, key=lambda e: (e == "none" != wanted, abs(rank(e) - rank(wanted)), -rank(e)))
