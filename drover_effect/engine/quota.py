"""Whether a run may ask the model again."""

from drover_effect.domain.errors import RunError
from drover_effect.domain.quota import Quota
from drover_effect.domain.records import RunEnded
from drover_effect.engine.state import RunState


def exceeded(state: RunState, quota: Quota) -> RunEnded | None:
    """The run's ending, if it has reached a limit."""
    usage = state.usage
    if quota.max_turns and state.turns >= quota.max_turns:
        return over_quota("max_turns", quota.max_turns)
    if quota.max_tokens and usage.total_tokens >= quota.max_tokens:
        return over_quota("max_tokens", quota.max_tokens)
    if quota.max_cost_usd and (usage.cost_usd or 0) >= quota.max_cost_usd:
        return over_quota("max_cost_usd", quota.max_cost_usd)
    return None


def over_quota(name: str, limit: float | None) -> RunEnded:
    message = f"The run reached its quota of {name}={limit}. To let it go further, raise that."
    return RunEnded("quota", RunError("QuotaExceededError", message))
