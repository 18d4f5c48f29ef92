"""Tokens and money spent."""

from collections.abc import Callable
from typing import Any, cast

from drover_effect.domain.errors import ConfigError
from drover_effect.domain.frozen import frozen


@frozen
class Usage:
    """`input_tokens` includes the cache parts, and `output_tokens` includes reasoning.

    `cost_usd` is `None` if the price of any response is unknown. It is worked out when first
    read, so that a program that never asks does not load a list of prices.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    cost_usd: float | None = None

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def priced_by(self, price: Callable[["Usage"], float | None]) -> "Usage":
        """This usage, with the cost that `price` gives when it is first read."""
        return Usage(
            self.input_tokens,
            self.output_tokens,
            self.cache_read_tokens,
            self.cache_write_tokens,
            self.reasoning_tokens,
            cast(float, _Unpriced(price, self)),
        )

    def __add__(self, other: "Usage") -> "Usage":
        # No tokens cost nothing, so an empty Usage does not make a known sum unknown.
        costs = [_held(u) for u in (self, other) if u.total_tokens or _held(u) is not None]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
            None if not costs or None in costs else sum(costs[1:], costs[0]),
        )


class _Unpriced:
    """A cost that has not been worked out: a known amount, and usages with their price lists."""

    __slots__ = ("known", "parts")

    def __init__(self, price: Callable[[Usage], float | None], usage: Usage) -> None:
        self.known = 0.0
        self.parts = [(price, usage)]

    def __add__(self, other: "_Unpriced | float") -> "_Unpriced":
        both = _Unpriced.__new__(_Unpriced)
        known, parts = (other.known, other.parts) if isinstance(other, _Unpriced) else (other, [])
        both.known, both.parts = self.known + known, self.parts + parts
        return both

    __radd__ = __add__

    def work_out(self) -> float | None:
        costs = [price(usage) for price, usage in self.parts]
        return None if None in costs else sum(cast(list[float], costs), self.known)


def _cost(usage: Usage) -> float | None:
    if isinstance(cost := _held(usage), _Unpriced):
        _slot.__set__(usage, cost := cost.work_out())
    return cast(float | None, cost)


# The field keeps its place in reprs, comparisons and JSON, which all read it through this.
_slot: Any = vars(Usage)["cost_usd"]
_held = _slot.__get__
Usage.cost_usd = cast(Any, property(_cost, _slot.__set__))


@frozen
class Price:
    """US dollars for a million tokens. Cached input costs as other input, unless given."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None

    def __post_init__(self) -> None:
        rates = [self.input, self.output, self.cache_read or 0, self.cache_write or 0]
        if not all(type(rate) in (int, float) and 0 <= rate < 1e9 for rate in rates):
            raise ConfigError(f"A price is a number of dollars from 0 up: {self!r}.")

    def of(self, usage: Usage) -> float:
        read, written = usage.cache_read_tokens, usage.cache_write_tokens
        return (
            (usage.input_tokens - read - written) * self.input
            + read * (self.input if self.cache_read is None else self.cache_read)
            + written * (self.input if self.cache_write is None else self.cache_write)
            + usage.output_tokens * self.output
        ) / 1e6
