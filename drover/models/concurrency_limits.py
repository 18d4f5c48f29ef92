"""How many requests a provider gets at once."""

import math

from drover.concurrency.gate import Gate
from drover.models.names import HOSTED
from drover_effect import ConfigError

_gates: dict[str, Gate] = {}


def limit_concurrency(provider: str, requests: int | None) -> None:
    """Let this process have at most so many requests open to a provider; the rest wait in order.

    It holds across runs, threads and event loops. `None`, the default, is no limit.

    Args:
        provider: What comes before the colon in a model's name. OpenAI's protocols share one.
        requests: The limit.
    """
    if provider not in HOSTED:
        raise ConfigError(f"A provider is one of {', '.join(HOSTED)}; not {provider!r:.80}.")
    if not (requests is None or (type(requests) is int and requests > 0)):
        raise ConfigError(f"requests must be a whole number above zero, not {requests!r:.80}.")
    _gates.setdefault(_account(provider), Gate(math.inf)).set_limit(requests or math.inf)


def gate_for(provider: str) -> Gate | None:
    return _gates.get(_account(provider))


def limited_providers() -> dict[str, tuple[int, int, float]]:
    """The `Gate.load` of each provider that was given a limit."""
    return {account: gate.load for account, gate in _gates.copy().items()}


def _account(provider: str) -> str:
    return "openai" if provider.startswith("openai-") else provider
