"""What differs between Gemini's models: above all, how they are told to think."""

import functools
import re
from dataclasses import dataclass

from drover.models.efforts import EFFORTS, nearest_effort
from drover.models.http.encoder import Json
from drover_effect import ConfigError

_BUDGETS = dict(zip(EFFORTS, (0, 512, 2048, 8192, 24576, 32768, 32768), strict=True))


@dataclass(frozen=True, slots=True)
class Family:
    """A model takes thinking `levels`, or a budget within `budgets`, or does not think.

    Attributes:
        before_3: It needs no signatures, and allows neither a schema together with function
            calling nor media inside a function response.
        thinks_unasked: It thinks when no effort is given.
    """

    levels: tuple[str, ...] = ()
    budgets: tuple[int, int] | None = None
    before_3: bool = False
    thinks_unasked: bool = True

    def thinking(self, effort: str | None) -> Json | None:
        """The `thinkingConfig`. Asking for the thoughts of a model that has none is an error."""
        shown = {"includeThoughts": True}
        if effort is None:
            return shown if self.thinks_unasked else None
        if self.levels:
            return {**shown, "thinkingLevel": nearest_effort(effort, self.levels).upper()}
        if self.budgets:
            least, most = self.budgets
            budget = min(max(_BUDGETS[effort], least), most)
            return {"includeThoughts": budget > 0, "thinkingBudget": budget}
        if effort != "none":
            raise ConfigError("This Gemini model does not think: leave out reasoning_effort.")
        return None


_FAMILIES = {
    r"gemini-(1\.|2\.0|2\.5.*-(image|tts))|gemma-[23]": Family(before_3=True, thinks_unasked=False),
    r"gemini-2\.5-pro": Family(budgets=(128, 32768), before_3=True),
    r"gemini-2\.5-flash-lite": Family(budgets=(0, 24576), before_3=True, thinks_unasked=False),
    r"gemini-2\.5": Family(budgets=(0, 24576), before_3=True),
    r"gemma-4": Family(("minimal", "high"), before_3=True, thinks_unasked=False),
    r"gemini-3-pro": Family(("low", "high")),
    r"gemini-3.*-image": Family(("minimal", "high")),
    r"gemini-3(\.[1-6])?-flash": Family(("minimal", "low", "medium", "high")),
    r"gemini-(3|4-argon|4-carbon)|gemini-.*-latest": Family(("low", "medium", "high")),
    r"gemini-helium": Family(("minimal", "low", "medium", "high", "xhigh")),
}
_NEWEST = Family(("low", "medium", "high", "xhigh"))  # Several recent models refuse "minimal".


@functools.lru_cache(maxsize=256)
def family_of(model: str) -> Family:
    return next((family for name, family in _FAMILIES.items() if re.match(name, model)), _NEWEST)
