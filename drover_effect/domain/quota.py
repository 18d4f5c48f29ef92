"""The limits on a run."""

from drover_effect.domain.errors import ConfigError
from drover_effect.domain.frozen import frozen


@frozen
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
