"""Tools' names on the wire, where one cannot begin with a digit or a dash."""

import re

_PREFIX = "tool."  # No tool has a dot in its own name, so this can be taken off again.
_REFUSED = re.compile(r"[^\w.:-]", re.ASCII)


def wire_name(name: str) -> str:
    """A name that Gemini accepts, also for one that a model made up."""
    name = _REFUSED.sub("_", name[:100])
    return name if name[:1].isidentifier() else _PREFIX + name


def tool_name(name: str) -> str:
    return name.removeprefix(_PREFIX)
