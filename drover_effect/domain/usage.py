"""Tokens and money spent, and the quota that bounds them."""

from dataclasses import dataclass

from drover_effect.domain.errors import ConfigError


@dataclass(frozen=True, slots=True)
class Usage:
    """`input_tokens` includes the cache parts, and `output_tokens` includes reasoning.

    `cost_usd` is `None` if the price of any response is unknown.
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

    def __add__(self, other: "Usage") -> "Usage":
        # No tokens cost nothing, so an empty Usage does not make a known sum unknown.
        costs = [u.cost_usd for u in (self, other) if u.total_tokens or u.cost_usd is not None]
        known = [cost for cost in costs if cost is not None]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
            sum(known) if known and len(known) == len(costs) else None,
        )


@dataclass(frozen=True, slots=True)
class Quota:
    """Limits on a whole run. `None` is no limit.

    Turns, tokens and cost are checked before each model request, so the last response can pass
    them. `max_seconds` cuts whatever is under way; time spent paused does not count.
    """

    max_turns: int | None = 50
    max_tokens: int | None = None
    max_cost_usd: float | None = None
    max_seconds: float | None = None

    def __post_init__(self) -> None:
        for name in ("max_turns", "max_tokens", "max_cost_usd", "max_seconds"):
            require_positive(f"Quota.{name}", getattr(self, name))


def require_positive(name: str, value: object) -> None:
    """Refuse a limit that is neither `None` nor a number above zero."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if value is not None and not (is_number and value > 0):  # type: ignore[operator]
        raise ConfigError(f"{name} must be a number above zero, or None, not {value!r}.")
