"""What a response cost. Under `max_cost_usd`, an unknown cost is an error and never zero."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

from drover_effect.domain.errors import ConfigError
from drover_effect.domain.extras import install_command
from drover_effect.domain.usage import Usage
from drover_effect.engine.routes import Route
from drover_effect.engine.run import Run

_loaded: set[str] = set()  # The providers whose prices this process has looked at.


def with_cost(usage: Usage, route: Route) -> Usage:
    """By the settings' price, or else as the provider reported it, or else by the model's."""
    if not usage.total_tokens:  # The provider did not count.
        return usage
    if route.settings.price:
        return dataclasses.replace(usage, cost_usd=route.settings.price.of(usage))
    price = _price_of(route)
    return usage.priced_by(price) if price and usage.cost_usd is None else usage


async def load_prices(run: Run) -> None:
    """For a run that will record its costs. A first look on the loop would stall every run."""
    for route in run.routes:
        provider = route.model.name.partition(":")[0]
        if provider not in _loaded and (price := _price_of(route)):
            async with run.kit.blocking.reserve():
                await run.kit.blocking.run(functools.partial(price, Usage()))
            _loaded.add(provider)


async def require_prices(run: Run, routes: Sequence[Route]) -> None:
    """Before the first request. A model with no `price` method may yet report its own cost."""
    for route in routes:
        price = _price_of(route)
        # The first look loads the list of prices, which takes too long for the loop.
        if price and await run.kit.blocking.run(functools.partial(price, Usage())) is None:
            raise unknown_cost(route.model.name)


def _price_of(route: Route) -> Callable[[Usage], float | None] | None:
    return None if route.settings.price else getattr(route.model, "price", None)


def unknown_cost(model: str, *, was_counted: bool = True) -> ConfigError:
    if not was_counted:
        return ConfigError(f"max_cost_usd is set, but {model} reports no usage. Use max_turns.")
    return ConfigError(
        f"max_cost_usd is set, but the price of {model} is unknown. Give it with "
        "ModelSettings(price=Price(...)), or use max_tokens. If it is a well-known hosted model, "
        f"the list of prices may be missing: {install_command('prices')}"
    )
