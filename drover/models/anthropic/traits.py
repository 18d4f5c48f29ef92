"""What a model accepts, going by its name."""

import functools
import re
from dataclasses import dataclass
from typing import Literal

# claude-opus-4-5-20251101, claude-3-5-haiku-latest, and either with a gateway's prefix.
_NAME = re.compile(r"claude-(?:([a-z]+)-)?(\d\d?)(?:[-.](\d\d?))?(?!\d)(?:-([a-z]+))?")
_NEWEST = (99, 0)


@dataclass(frozen=True, kw_only=True)
class Traits:
    """The defaults are for another maker's model: it is sent what was set, and its server judges.

    Attributes:
        max_tokens: The limit on a response if none is set, since the protocol requires one.
        thinking_off: The type of thinking that switches it off, if any does.
        binds_thinking: It refuses its own thinking once the prompt, the tools or an earlier
            message have changed, unless told to drop it.
    """

    is_claude: bool = False
    max_tokens: int = 32_000
    thinking: Literal["adaptive", "budget"] | None = "adaptive"
    thinking_off: str | None = "disabled"
    thinks_unasked: bool = False
    binds_thinking: bool = False
    has_xhigh: bool = True
    has_temperature: bool = True
    has_forced_calls: bool = True
    has_output_format: bool = True


@functools.lru_cache(maxsize=256)
def traits_of(model: str) -> Traits:
    """A Claude of no known version is taken for the newest, but may try a forced call."""
    if "claude-" not in model:
        return Traits()
    family, version = "", _NEWEST
    if named := _NAME.search(model):
        family, version = named[1] or named[4], (int(named[2]), int(named[3] or 0))
    return Traits(
        is_claude=True,
        max_tokens=_max_tokens(family, version),
        thinking="adaptive" if version >= (4, 6) else "budget" if version >= (3, 7) else None,
        thinking_off=_thinking_off(family, version),
        thinks_unasked=version >= (5, 0),
        binds_thinking=version >= (5, 1),
        has_xhigh=version >= (4, 7),
        has_temperature=version < (4, 7),
        has_forced_calls=family == "haiku" or not (5, 1) <= version <= (5, 6),
        has_output_format=version >= (4, 5),
    )


def _max_tokens(family: str, version: tuple[int, int]) -> int:
    if version < (3, 7):
        return 4096 if version < (3, 5) else 8192
    return 32_000 if family == "opus" and version < (4, 5) else 64_000


def _thinking_off(family: str, version: tuple[int, int]) -> str | None:
    if version == (5, 5):
        return {"sonnet": "between_tools", "haiku": "disabled"}.get(family)
    return "disabled" if version <= (5, 0) and family not in ("fable", "mythos") else None
