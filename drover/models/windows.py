"""How many tokens of input a hosted model takes, going by its name."""

import functools
import re

# The first match holds. A figure that is too low only makes compaction come early.
# From GPT-5 on, a window includes 128,000 tokens that are set aside for output.
_WINDOWS = {
    r"-(image|tts|live|realtime|transcribe|embedding)": None,
    r"claude-(opus|sonnet|haiku|fable|mythos)-(4[-.][6-9]\b|[5-9])": 1_000_000,
    r"claude-": 200_000,
    r"gemini-(1\.5|[2-9]|(flash|pro)-.*latest)": 1_000_000,
    r"gpt-4\.1": 1_000_000,
    r"gpt-(4o|4-turbo|[5-9].*-chat|5\.3$|.*-spark)|(^|/)o1-(mini|preview)": 128_000,
    r"gpt-(5\.[4-9]|[6-9])(?!.*-(mini|nano|cyber))": 872_000,
    r"gpt-[5-9]": 272_000,
    r"(^|/)(o[134]\b|codex-mini)": 200_000,
}


@functools.lru_cache(maxsize=256)
def context_window(model: str) -> int | None:
    """`None` if it is not known."""
    return next((size for name, size in _WINDOWS.items() if re.search(name, model)), None)
