"""How many tokens of input a hosted model takes, going by its name."""

import functools
import re

# The first match holds. A figure that is too low only makes compaction come early.
_WINDOWS = {
    r"claude-(opus|sonnet|fable|mythos)-(4[-.][6-9]\b|[5-9])": 1_000_000,
    r"claude-": 200_000,
    r"gemini-.*-(image|tts)": None,
    r"gemini-": 1_000_000,
    r"gpt-4\.1": 1_000_000,
    r"gpt-(4o|4-turbo|5.*-chat)": 128_000,
    r"gpt-[5-9]": 272_000,
    r"(^|/)o[134]\b": 200_000,
}


@functools.lru_cache(maxsize=256)
def context_window(model: str) -> int | None:
    """`None` if it is not known."""
    return next((size for name, size in _WINDOWS.items() if re.search(name, model)), None)
