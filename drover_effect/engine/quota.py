"""Whether a run may ask the model again."""

from drover_effect.domain.errors import RunError
from drover_effect.domain.quota import Quota
from drover_effect.domain.records import RunEnded
from drover_effect.domain.usage import Usage


class Meter:
    """What a run and its subagents have spent, requests under way included."""

    def __init__(self, quota: Quota, parent: "Meter | None") -> None:
        self.quota = quota
        self.counts_cost: bool = bool(quota.max_cost_usd or (parent and parent.counts_cost))
        self._parent = parent
        self._turns = self._tokens = 0
        self._cost = 0.0

    def start_at(self, turns: int, usage: Usage) -> None:
        """What earlier attempts spent, which the parent has counted already."""
        self._turns, self._tokens, self._cost = turns, usage.total_tokens, self._cost_of(usage)

    def spend(self, turns: int, usage: Usage | None = None) -> None:
        self._turns += turns
        if usage:
            self._tokens += usage.total_tokens
            self._cost += self._cost_of(usage)
        if self._parent:
            self._parent.spend(turns, usage)

    def exceeded(self) -> RunEnded | None:
        """The run's ending, if it has reached a limit of its own or of a run above it."""
        quota = self.quota
        if quota.max_turns and self._turns >= quota.max_turns:
            return over_quota("max_turns", quota.max_turns)
        if quota.max_tokens and self._tokens >= quota.max_tokens:
            return over_quota("max_tokens", quota.max_tokens)
        if quota.max_cost_usd and self._cost >= quota.max_cost_usd:
            return over_quota("max_cost_usd", quota.max_cost_usd)
        return self._parent.exceeded() if self._parent else None

    def _cost_of(self, usage: Usage) -> float:
        return (usage.cost_usd or 0.0) if self.counts_cost else 0.0  # Reading it loads prices.


def over_quota(name: str, limit: float | None) -> RunEnded:
    """A subagent with no such `limit` of its own has met that of a run above it."""
    which = f"its quota of {name}={limit}" if limit else f"its parent's quota of {name}"
    message = f"The run reached {which}. To let it go further, raise that."
    return RunEnded("quota", RunError("QuotaExceededError", message))
