"""What hosted models cost, from the list that comes with genai-prices. Nothing is fetched."""

import functools
from types import ModuleType

from drover_effect import Usage


@functools.cache
def _library() -> ModuleType | None:
    """It takes a quarter of a second to load, so that waits until a cost is first read."""
    try:
        import genai_prices
    except ImportError:
        return None
    return genai_prices


def listed_price(price_list: str, model: str, usage: Usage) -> float | None:
    """`None` if the `prices` extra is not installed, or does not know the model."""
    if (prices := _library()) is None:
        return None
    try:
        tokens = prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
        )
        return float(prices.calc_price(tokens, model, provider_id=price_list).total_price)
    except (LookupError, ValueError):  # The second is for counts that do not add up.
        return None
